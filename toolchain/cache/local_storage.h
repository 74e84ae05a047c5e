/* The results that this PC keeps. A key has a few manifests, which list paths to check, and a
 * result for each state that those paths were in. Both are opaque here. Whatever is damaged or half
 * written is a miss. */
#pragma once

#include "base/limits.h"
#include "crypto/hash.h"
#include "crypto/identity.h"

/* The spans borrow. */
struct cached {
    struct hash key, id;
    struct span manifest, sealed;
    struct public_key signer; /* the node that made it; zeros if it is this PC's and only kept */
    struct certificate certificate; /* of the signer; may be zeros */
};

struct vault;

/* Below `local_dir`. Never NULL: one that cannot be written is always empty. */
struct vault *vault_open(const char *local_dir, uint64_t most_bytes);
void vault_close(struct vault *vault);

/* Only a result that `admits` lets through is fetched, though others are stored and served. One
 * that is kept with no certificate always is. */
typedef bool vault_filter(void *context, const struct cached *entry);
void vault_set_filter(struct vault *vault, vault_filter *admits, void *context);
bool vault_admits(const struct vault *vault, const struct cached *entry);

/* Keeps it for this PC's own look-ups. It is never served to another. */
void vault_keep(struct vault *vault, const struct cached *entry);
/* Calls `visit` with each manifest, the last used first, until it returns true; says if it did.
 * `visit` may use the vault. */
bool vault_each_manifest(struct vault *vault, const struct hash *key,
                         bool (*visit)(void *context, struct span manifest), void *context);
/* Appends the sealed result, which counts as a use of it and of its manifest. */
bool vault_fetch(struct vault *vault, const struct hash *key, const struct hash *id,
                 struct buf *sealed);
bool vault_fetch_signed(struct vault *vault, const struct hash *key, const struct hash *id,
                        struct buf *sealed, struct public_key *signer);

/* Shared entries. A record is one as it is stored and sent; see vault_record.h. */

struct vault_record;

/* Without `replaces`, a copy that is here already stays. False if it is not here afterwards. */
bool vault_share(struct vault *vault, const struct vault_record *record, bool replaces);
/* Only those of shared entries. */
bool vault_each_shared_manifest(struct vault *vault, const struct hash *key,
                                bool (*visit)(void *context, struct span manifest), void *context);
/* The size of a shared entry's record, without reading it; 0 if there is none. */
uint64_t vault_shared_size(const struct vault *vault, const struct hash *key,
                           const struct hash *id);
/* Fills the empty `record` with a shared entry's. */
bool vault_read_shared(struct vault *vault, const struct hash *key, const struct hash *id,
                       bool is_use, struct buf *record);
/* Drops what this node signed, and refuses it from now on, after a restart too. */
void vault_shun(struct vault *vault, const struct node_id *signer);
bool vault_shuns(const struct vault *vault, const struct public_key *signer);
bool vault_shuns_node(const struct vault *vault, const struct node_id *id);

struct vault_listing;

/* Of the shared entries, in no order. NULL, which the other two accept, is an empty listing. */
struct vault_listing *vault_list(const struct vault *vault);
/* Looks at one file: 1 if that is a shared entry, 0 if it is not, -1 at the end. */
int vault_list_next(struct vault_listing *listing, struct hash *key, struct hash *id);
void vault_list_end(struct vault_listing *listing);

/* Upkeep */

struct vault_usage {
    uint64_t bytes, entries; /* bytes of disk blocks */
};

/* How look-ups by this PC's user ended. */
struct vault_counts {
    uint64_t hits_here, hits_on_peers, misses;
};

const char *vault_dir(const struct vault *vault);
uint64_t vault_cap(const struct vault *vault);
void vault_set_cap(struct vault *vault, uint64_t most_bytes);
/* For when another process has removed entries. */
void vault_recount(struct vault *vault);
/* Does a millisecond or two of counting and evicting, if any is due; says if more is. */
bool vault_tidy(struct vault *vault);
/* Evicts until at most this much is left, however long that takes. Safe beside a running node. */
struct vault_usage vault_trim(struct vault *vault, uint64_t most_bytes);

struct vault_counts vault_read_counts(const struct vault *vault);
void vault_write_counts(struct vault *vault, const struct vault_counts *counts);
