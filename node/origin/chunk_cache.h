/* Reads and compresses pieces of files, once for all the lenders that want the same. */
#pragma once

#include "toolchain/inputs/file_cache.h"

struct file_range {
    const struct cached_path *file; /* may be NULL if the size is 0 */
    uint64_t offset;
    size_t size;
};

/* Zero it to start. It must not outlive the catalog, whose ids it uses. */
struct chunk_cache {
    struct hashmap chunks;
    size_t size;
};

/* Appends the pieces as one compressed block. The size of one that cannot be read becomes 0.
 * `cache` may be NULL. */
void chunk_cache_read(struct chunk_cache *cache, struct file_range *ranges, size_t count,
                      struct buf *out);
void chunk_cache_clear(struct chunk_cache *cache);
