#include "node/origin/chunk_cache.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "base/limits.h"

#define CACHE_SIZE (16 * MIB)
#define ENTRY_OVERHEAD 128

struct block {
    size_t size;
    uint8_t bytes[];
};

static struct hash name_of(const struct piece *pieces, size_t count)
{
    struct hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < count; i++) {
        uint64_t fields[] = {pieces[i].file ? pieces[i].file->id : 0, pieces[i].offset,
                             pieces[i].size};
        hasher_add(&hasher, span_of(fields, sizeof fields));
    }
    return hasher_finish(&hasher);
}

/* Returns whether the same bytes can be expected the next time. */
static bool read_piece(struct piece *piece, struct buf *out)
{
    if (!piece->size)
        return true;
    int fd = catalog_open(piece->file);
    bool is_whole = fd >= 0 && pread(fd, buf_reserve(out, piece->size), piece->size,
                                     (off_t)piece->offset) == (ssize_t)piece->size;
    if (fd >= 0)
        close(fd);
    if (!is_whole)
        piece->size = 0;
    out->size += piece->size;
    return is_whole && !piece->file->is_racy;
}

static void remember(struct block_cache *cache, struct span key, struct span bytes)
{
    if (cache->size + bytes.size > CACHE_SIZE)
        block_cache_clear(cache);
    struct block *block = mem_new(sizeof *block + bytes.size);
    block->size = bytes.size;
    memcpy(block->bytes, bytes.data, bytes.size);
    table_put(&cache->blocks, key, block);
    cache->size += bytes.size + ENTRY_OVERHEAD;
}

void block_make(struct block_cache *cache, struct piece *pieces, size_t count, struct buf *out)
{
    struct hash name = name_of(pieces, count);
    struct span key = span_of(&name, sizeof name);
    const struct block *known = cache ? table_get(&cache->blocks, key) : NULL;
    if (known) {
        buf_append(out, known->bytes, known->size);
        return;
    }
    struct buf bytes = {0};
    bool is_stable = true;
    size_t start = out->size;
    for (size_t i = 0; i < count; i++)
        is_stable &= read_piece(&pieces[i], &bytes);
    compress_block(buf_span(&bytes), COMPRESS_FAST, out);
    buf_free(&bytes);
    if (cache && is_stable)
        remember(cache, key, span_of(out->data + start, out->size - start));
}

void block_cache_clear(struct block_cache *cache)
{
    table_free(&cache->blocks, free);
    cache->size = 0;
}
