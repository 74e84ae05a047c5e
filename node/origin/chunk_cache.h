/* Reads and compresses pieces of files, once for all the lenders that want the same. */
#pragma once

#include "toolchain/inputs/file_cache.h"

struct piece {
    const struct item *file; /* may be NULL if the size is 0 */
    uint64_t offset;
    size_t size;
};

/* Zero it to start. It must not outlive the catalog, whose ids it uses. */
struct block_cache {
    struct table blocks;
    size_t size;
};

/* Appends the pieces as one compressed block. The size of one that cannot be read becomes 0.
 * `cache` may be NULL. */
void block_make(struct block_cache *cache, struct piece *pieces, size_t count, struct buf *out);
void block_cache_clear(struct block_cache *cache);
