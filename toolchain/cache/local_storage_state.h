/* What the parts of the vault share. docs/cache-protocol.md describes the files. */
#pragma once

#include "toolchain/cache/cache_entry.h"

#define VAULT_NAME_SIZE (2 * HASH_TEXT_SIZE + 2)
#define VAULT_DRAFT_PREFIX "draft."
#define VAULT_KEPT 'k'
#define VAULT_SHARED 's'

struct vault_sweep;

struct vault {
    vault_filter *filter; /* may be NULL */
    void *filter_context;
    char *dir;
    uint64_t cap;
    VEC(struct node_id) shunned;

    /* The manifest that was last seen at the front of a list, which a hit then need not reorder. */
    struct hash front_key, front_manifest;

    struct vault_usage usage; /* as last counted, with what was written and evicted since */
    struct vault_sweep *sweep;
    bool is_sweep_due, is_purge_due;
    uint64_t goal; /* evict down to this; UINT64_MAX while there is room */
};

/* vault_files.c */

void vault_name_result(const struct hash *key, const struct hash *id, char kind,
                       char name[VAULT_NAME_SIZE]);
/* Fills the empty `out`. What is too large, or no plain file, is removed. */
bool vault_file_read(const struct vault *vault, const char *name, size_t most, struct buf *out);
/* Nothing in it is checked. */
bool vault_file_read_header(const struct vault *vault, const char *name, struct vault_header *out);
bool vault_file_write(struct vault *vault, const char *name, struct span bytes);
/* Marks it as used now. False if it is not there. */
bool vault_file_touch(const struct vault *vault, const char *name);
void vault_file_remove(const struct vault *vault, const char *name);
/* A note is a small file with a version and a hash before its body. `body` borrows from the
 * empty `storage`, which the caller frees in any case. A damaged note is removed. */
bool vault_note_read(const struct vault *vault, const char *name, struct buf *storage,
                     struct span *body);
bool vault_note_write(struct vault *vault, const char *name, struct span body);

/* vault_manifests.c */

/* Puts the record's manifest first among its key's. */
bool vault_promote(struct vault *vault, const struct vault_record *record, bool is_shared);
/* The same for a hit, which is cheaper. */
void vault_note_use(struct vault *vault, const struct vault_record *record, bool is_shared);

/* vault_tidy.c */

/* Whether the cap and the disk allow this much more. Starts evicting if need be. */
bool vault_admit(struct vault *vault, size_t size);
void vault_note_growth(struct vault *vault, uint64_t bytes);
void vault_end_sweep(struct vault *vault);
