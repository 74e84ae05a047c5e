#include "node/origin/chunk_cache.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/limits.h"

#define CACHE_SIZE (16 * MIB)
#define ENTRY_OVERHEAD 128

struct cached_chunk {
    size_t size;
    uint8_t bytes[];
};

static struct hash name_of(const struct file_range *ranges, size_t count)
{
    struct hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < count; i++) {
        uint64_t fields[] = {ranges[i].file ? ranges[i].file->id : 0, ranges[i].offset,
                             ranges[i].size};
        hasher_add(&hasher, span_of(fields, sizeof fields));
    }
    return hasher_finish(&hasher);
}

/* Returns whether the same bytes can be expected the next time. */
static bool read_range(struct file_range *range, struct buf *out)
{
    if (!range->size)
        return true;
    int fd = file_cache_open(range->file);
    bool is_whole = fd >= 0 && pread(fd, buf_reserve(out, range->size), range->size,
                                     (off_t)range->offset) == (ssize_t)range->size;
    if (fd >= 0)
        close(fd);
    if (!is_whole)
        range->size = 0;
    out->size += range->size;
    return is_whole && !range->file->is_racy;
}

static void remember(struct chunk_cache *cache, struct span key, struct span bytes)
{
    if (cache->size + bytes.size > CACHE_SIZE)
        chunk_cache_clear(cache);
    struct cached_chunk *block = mem_new(sizeof *block + bytes.size);
    block->size = bytes.size;
    memcpy(block->bytes, bytes.data, bytes.size);
    hashmap_put(&cache->chunks, key, block);
    cache->size += bytes.size + ENTRY_OVERHEAD;
}

void chunk_cache_read(struct chunk_cache *cache, struct file_range *ranges, size_t count,
                      struct buf *out)
{
    struct hash name = name_of(ranges, count);
    struct span key = span_of(&name, sizeof name);
    const struct cached_chunk *known = cache ? hashmap_get(&cache->chunks, key) : NULL;
    if (known) {
        buf_append(out, known->bytes, known->size);
        return;
    }
    struct buf bytes = {0};
    bool is_stable = true;
    size_t start = out->size;
    for (size_t i = 0; i < count; i++)
        is_stable &= read_range(&ranges[i], &bytes);
    compress_block(buf_span(&bytes), COMPRESS_FAST, out);
    buf_free(&bytes);
    if (cache && is_stable)
        remember(cache, key, span_of(out->data + start, out->size - start));
}

void chunk_cache_clear(struct chunk_cache *cache)
{
    hashmap_free(&cache->chunks, free);
    cache->size = 0;
}
