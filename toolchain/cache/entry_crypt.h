/* Encrypts what is stored. A PC that keeps an entry can read nothing in it: the manifest opens to
 * one who has the command and its sources, and the result to one who has every input. */
#pragma once

#include "toolchain/action/result.h"
#include "toolchain/cache/local_storage.h"
#include "toolchain/cache/manifest.h"

/* What it takes to store a result. Zero it to start. */
struct cache_ref {
    struct hash key; /* the cache key */
    struct hash inputs_digest;
    struct buf manifest; /* as manifest_write gives it */
    struct strings maps; /* see path_maps.h */
};

/* As manifest_build. Free the ref even after a failure. */
int cache_ref_make(const struct fs_view *view, const struct access_log *accesses,
                   const struct access_log *preprocessing, const struct result *result,
                   struct cache_ref *ref, struct err *err);
void cache_ref_write(const struct cache_ref *ref, struct wire_out *array);
bool cache_ref_read(struct cache_ref *ref, const wire_value *map);
void cache_ref_free(struct cache_ref *ref);

/* The names under which a cache key and a result are stored, which give away neither. */
struct hash entry_key(const struct hash *cache_key);
struct hash entry_id(const struct hash *inputs_digest);

/* Fills in `entry`, which borrows from `bytes`. `result` is a message for result_read, from a run
 * in `root`. False if it is too large, or the disk too full. */
bool entry_encrypt(const struct cache_ref *ref, const char *root, struct span result,
                   struct buf *bytes, struct cache_entry *entry);

/* manifest_check, on a sealed manifest. */
bool entry_check_manifest(struct span sealed_manifest, const struct fs_view *view,
                          struct manifest_match *match);
/* Appends a message for result_read, as the task in `params` would have left it. Each output is to
 * be made as `kinds` says. */
int entry_decrypt(struct span sealed, const struct manifest_match *match,
                  const struct cache_params *params, const enum change_kind *kinds,
                  struct buf *result, struct err *err);
