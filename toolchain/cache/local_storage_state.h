/* What the parts of the local storage share. docs/protocol.md describes the files. */
#pragma once

#include "toolchain/cache/cache_entry.h"

#define STORAGE_NAME_SIZE (2 * HASH_TEXT_SIZE + 2)
#define STORAGE_TEMP_PREFIX "draft."
#define STORAGE_KEPT 'k'
#define STORAGE_SHARED 's'

struct storage_sweep;

struct local_storage {
    storage_filter *filter; /* may be NULL */
    void *filter_context;
    char *dir;
    uint64_t cap;
    VEC(struct node_id) blocked;

    /* The manifest that was last seen at the front of a list, which a hit then need not reorder. */
    struct hash front_key, front_manifest;

    struct storage_usage usage; /* as last counted, with what was written and evicted since */
    struct storage_sweep *sweep;
    bool is_sweep_due, is_purge_due;
    uint64_t goal; /* evict down to this; UINT64_MAX while there is space */
};

/* local_storage_files.c */

void storage_name_result(const struct hash *key, const struct hash *id, char kind,
                         char name[STORAGE_NAME_SIZE]);
/* Fills the empty `out`. What is too large, or no plain file, is removed. */
bool storage_file_read(const struct local_storage *storage, const char *name, size_t most,
                       struct buf *out);
/* Nothing in it is checked. */
bool storage_file_read_header(const struct local_storage *storage, const char *name,
                              struct cache_record_header *out);
bool storage_file_write(struct local_storage *storage, const char *name, struct span bytes);
/* Marks it as used now. False if it is not there. */
bool storage_file_touch(const struct local_storage *storage, const char *name);
void storage_file_remove(const struct local_storage *storage, const char *name);
/* A note is a small file with a version and a hash before its body. `body` borrows from the empty
 * `backing`, which the caller frees in any case. A damaged note is removed. */
bool storage_note_read(const struct local_storage *storage, const char *name, struct buf *backing,
                       struct span *body);
bool storage_note_write(struct local_storage *storage, const char *name, struct span body);

/* local_storage_manifests.c */

/* Puts the record's manifest first among its key's. */
bool storage_promote(struct local_storage *storage, const struct cache_record *record,
                     bool is_shared);
/* The same for a hit, which is cheaper. */
void storage_note_use(struct local_storage *storage, const struct cache_record *record,
                      bool is_shared);

/* evict.c */

/* Whether the cap and the disk allow this much more. Starts evicting if need be. */
bool storage_admit(struct local_storage *storage, size_t size);
void storage_note_growth(struct local_storage *storage, uint64_t bytes);
void storage_end_sweep(struct local_storage *storage);
