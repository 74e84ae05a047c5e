#include "node/origin/upload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "node/io/chunk.h"
#include "node/proto/peer.h"

#define CACHE_SIZE (16 * MIB)
#define ENTRY_OVERHEAD 128

struct file_range {
    const struct cached_path *file; /* may be NULL if the size is 0 */
    uint64_t offset;
    size_t size;
};

struct cached_chunk {
    size_t size;
    uint8_t bytes[];
};

/* Returns whether the same bytes can be expected the next time. */
static bool read_range(struct file_range *range, struct buf *out)
{
    if (!range->file || !range->size)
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

/* Appends the range as a compressed block. Its size becomes 0 if it cannot be read. `cache` may be
 * NULL. */
static void chunk_cache_read(struct chunk_cache *cache, struct file_range *range, struct buf *out)
{
    uint64_t name[] = {range->file ? range->file->id : 0, range->offset, range->size};
    struct span key = span_of(name, sizeof name);
    const struct cached_chunk *known = cache ? hashmap_get(&cache->chunks, key) : NULL;
    if (known) {
        buf_append(out, known->bytes, known->size);
        return;
    }
    struct buf bytes = {0};
    bool is_stable = read_range(range, &bytes);
    size_t start = out->size;
    compress_block(buf_span(&bytes), COMPRESS_FAST, out);
    buf_free(&bytes);
    if (!cache || !is_stable)
        return;
    size_t size = out->size - start;
    if (cache->size + size > CACHE_SIZE)
        chunk_cache_clear(cache);
    struct cached_chunk *block = mem_new(sizeof *block + size);
    block->size = size;
    memcpy(block->bytes, out->data + start, size);
    hashmap_put(&cache->chunks, key, block);
    cache->size += size + ENTRY_OVERHEAD;
}

void chunk_cache_clear(struct chunk_cache *cache)
{
    hashmap_free(&cache->chunks, free);
    cache->size = 0;
}

static uint64_t size_of(const struct cached_path *file)
{
    return file ? (uint64_t)file->status.st_size : 0;
}

bool upload_has_space(const struct upload *upload, size_t count)
{
    return upload->small.count + upload->streams.count + count <= LIMIT_FACTS;
}

void upload_add(struct upload *upload, uint32_t id, const struct cached_path *file, uint64_t offset)
{
    if (!offset && size_of(file) <= LIMIT_CHUNK)
        VEC_PUSH(upload->small, id);
    else
        VEC_PUSH(upload->streams, ((struct upload_stream){id, offset}));
}

/* Each file is a block of its own, since no two lenders ask for quite the same files. */
static void send_bundle(struct upload *upload, const struct fact_sync *fact_sync,
                        struct chunk_cache *cache, struct channel *channel)
{
    const uint32_t *ids = upload->small.items + upload->next_small;
    size_t most = MIN_OF(upload->small.count - upload->next_small, LIMIT_BUNDLE), count = 0;
    struct buf block = {0}, message = {0};
    struct wire_out out = wire_begin_message(&message, PEER_BUNDLE);
    struct wire_out list = wire_put_array(&out, WIRE_KEY(peer_bundle, blocks));
    for (size_t total = 0; count < most && total < LIMIT_CHUNK; count++) {
        const struct cached_path *file = fact_sync_fetchable(fact_sync, ids[count]);
        struct file_range range = {.file = file, .size = MIN_OF(size_of(file), LIMIT_CHUNK)};
        block.size = 0;
        chunk_cache_read(cache, &range, &block);
        wire_put_bytes(&list, NULL, buf_span(&block));
        total += range.size;
    }
    list = wire_put_array(&out, WIRE_KEY(peer_bundle, ids));
    for (size_t i = 0; i < count; i++)
        wire_put_uint(&list, NULL, ids[i]);
    send_and_free(channel, &message);
    buf_free(&block);
    upload->next_small += count;
    if (upload->next_small == upload->small.count)
        upload->next_small = upload->small.count = 0;
}

/* Returns whether it was the last. A file that has changed or gone ends early, and the lender
 * finds that its hash is wrong. */
static bool send_chunk(struct upload_stream *stream, const struct fact_sync *fact_sync,
                       struct chunk_cache *cache, struct channel *channel)
{
    const struct cached_path *file = fact_sync_fetchable(fact_sync, stream->id);
    uint64_t left = size_of(file) - MIN_OF(size_of(file), stream->offset);
    struct file_range range = {file, stream->offset, MIN_OF(left, LIMIT_CHUNK)};
    struct buf block = {0};
    /* Lenders pass the public ones on, so those would only crowd the cache. */
    bool is_relayed = file && access_is_system_path(file->path);
    chunk_cache_read(is_relayed ? NULL : cache, &range, &block);
    bool is_last = !range.size || range.size == left;
    stream->offset += range.size;
    SEND(channel, chunk, .id = stream->id, .data = buf_span(&block), .last = is_last);
    buf_free(&block);
    return is_last;
}

static void advance_streams(struct upload *upload, const struct fact_sync *fact_sync,
                            struct chunk_cache *cache, struct channel *channel)
{
    struct upload_stream *first = upload->streams.items + upload->next_stream;
    size_t waiting = upload->streams.count - upload->next_stream;
    size_t open = MIN_OF(waiting, LIMIT_STREAMS);
    struct upload_stream *stream = first + upload->turn++ % open;
    if (!send_chunk(stream, fact_sync, cache, channel))
        return;
    *stream = *first;
    if (++upload->next_stream == upload->streams.count)
        upload->next_stream = upload->streams.count = 0;
}

void upload_pump(struct upload *upload, const struct fact_sync *fact_sync,
                 struct chunk_cache *cache, struct channel *channel)
{
    while (!chunk_must_wait(channel)) {
        if (upload->small.count)
            send_bundle(upload, fact_sync, cache, channel);
        else if (upload->streams.count)
            advance_streams(upload, fact_sync, cache, channel);
        else
            return;
    }
}

void upload_free(struct upload *upload)
{
    free(upload->small.items);
    free(upload->streams.items);
    *upload = (struct upload){0};
}
