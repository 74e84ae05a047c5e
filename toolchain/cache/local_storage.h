/* The results that this PC keeps. A key has a few manifests, which list paths to check, and a
 * result for each state that those paths were in. Both are opaque here. Whatever is damaged or half
 * written is a miss. */
#pragma once

#include "base/limits.h"
#include "crypto/hash.h"
#include "crypto/identity.h"

/* The spans borrow. */
struct cache_entry {
    struct hash key, id;
    struct span manifest, sealed;
    struct public_key signer; /* the node that made it; zeros if it is this PC's and only kept */
    struct certificate certificate; /* of the signer; may be zeros */
};

struct local_storage;

/* Below `local_dir`. Never NULL: one that cannot be written is always empty. */
struct local_storage *storage_open(const char *local_dir, uint64_t most_bytes);
void storage_close(struct local_storage *storage);

/* Only a result that `admits` lets through is fetched, though others are stored and served. One
 * that is kept with no certificate always is. */
typedef bool storage_filter(void *context, const struct cache_entry *entry);
void storage_set_filter(struct local_storage *storage, storage_filter *admits, void *context);
bool storage_admits(const struct local_storage *storage, const struct cache_entry *entry);

/* Keeps it for this PC's own look-ups. It is never served to another. */
void storage_keep(struct local_storage *storage, const struct cache_entry *entry);
/* Calls `visit` with each manifest, the last used first, until it returns true; says if it did.
 * `visit` may use the local storage. */
bool storage_each_manifest(struct local_storage *storage, const struct hash *key,
                           bool (*visit)(void *context, struct span manifest), void *context);
/* Appends the sealed result, which counts as a use of it and of its manifest. */
bool storage_fetch(struct local_storage *storage, const struct hash *key, const struct hash *id,
                   struct buf *sealed, struct public_key *signer);

/* Shared entries. A record is one as it is stored and sent; see cache_entry.h. */

struct cache_record;

/* Without `replaces`, a copy that is here already stays. False if it is not here afterwards. */
bool storage_share(struct local_storage *storage, const struct cache_record *record, bool replaces);
/* Only those of shared entries. */
bool storage_each_shared_manifest(struct local_storage *storage, const struct hash *key,
                                  bool (*visit)(void *context, struct span manifest),
                                  void *context);
/* The size of a shared entry's record, without reading it; 0 if there is none. */
uint64_t storage_shared_size(const struct local_storage *storage, const struct hash *key,
                             const struct hash *id);
/* Fills the empty `record` with a shared entry's. */
bool storage_read_shared(struct local_storage *storage, const struct hash *key,
                         const struct hash *id, bool is_use, struct buf *record);
/* Drops what this node signed, and refuses it from now on, after a restart too. */
void storage_block(struct local_storage *storage, const struct node_id *signer);
bool storage_blocks(const struct local_storage *storage, const struct public_key *signer);
bool storage_blocks_node(const struct local_storage *storage, const struct node_id *id);

struct storage_listing;

/* Of the shared entries, in no order. NULL, which the other two accept, is an empty listing. */
struct storage_listing *storage_list(const struct local_storage *storage);
/* Looks at one file: 1 if that is a shared entry, 0 if it is not, -1 at the end. */
int storage_list_next(struct storage_listing *listing, struct hash *key, struct hash *id);
void storage_list_end(struct storage_listing *listing);

/* Upkeep */

struct storage_usage {
    uint64_t bytes, entries; /* bytes of disk blocks */
};

/* How look-ups by this PC's user ended. */
struct storage_counts {
    uint64_t hits_here, hits_on_peers, misses;
};

const char *storage_dir(const struct local_storage *storage);
uint64_t storage_cap(const struct local_storage *storage);
void storage_set_cap(struct local_storage *storage, uint64_t most_bytes);
/* For when another process has removed entries. */
void storage_recount(struct local_storage *storage);
/* Does a millisecond or two of counting and evicting, if any is due; says if more is. */
bool storage_evict_step(struct local_storage *storage);
/* Evicts until at most this much is left, however long that takes. Safe beside a running node. */
struct storage_usage storage_trim(struct local_storage *storage, uint64_t most_bytes);

struct storage_counts storage_read_counts(const struct local_storage *storage);
void storage_write_counts(struct local_storage *storage, const struct storage_counts *counts);
