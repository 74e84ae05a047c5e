#include "node/origin/upload.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/compress.h"
#include "node/io/chunk.h"
#include "node/proto/peer.h"

/* A bundle of some size ends where ids enter another such range, so that lenders which ask for
 * nearly the same files get mostly the same bundles, from the cache. */
#define BUNDLE_ID_RANGE 32
#define BUNDLE_WORTH_ENDING (32 * KIB)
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

/* Appends the pieces as one compressed block. The size of one that cannot be read becomes 0.
 * `cache` may be NULL. */
static void chunk_cache_read(struct chunk_cache *cache, struct file_range *ranges, size_t count,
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

static size_t gather(const struct upload *upload, const struct fact_sync *fact_sync,
                     struct file_range ranges[LIMIT_BUNDLE])
{
    const uint32_t *ids = upload->small.items + upload->next_small;
    size_t most = MIN_OF(upload->small.count - upload->next_small, LIMIT_BUNDLE);
    size_t count = 0;
    for (size_t total = 0; count < most; total += ranges[count++].size) {
        const struct cached_path *file = fact_sync_fetchable(fact_sync, ids[count]);
        ranges[count] =
            (struct file_range){.file = file, .size = MIN_OF(size_of(file), LIMIT_CHUNK)};
        if (total + ranges[count].size > LIMIT_CHUNK ||
            (total >= BUNDLE_WORTH_ENDING &&
             ids[count] / BUNDLE_ID_RANGE != ids[count - 1] / BUNDLE_ID_RANGE))
            break;
    }
    return count;
}

static void send_bundle(struct upload *upload, const struct fact_sync *fact_sync,
                        struct chunk_cache *cache, struct channel *channel)
{
    struct file_range ranges[LIMIT_BUNDLE];
    struct buf block = {0}, message = {0};
    size_t count = gather(upload, fact_sync, ranges);
    chunk_cache_read(cache, ranges, count, &block);
    struct wire_out out = WIRE_BEGIN(&message, peer_bundle, .data = buf_span(&block));
    struct wire_out ids = wire_put_array(&out, WIRE_KEY(peer_bundle, ids));
    for (size_t i = 0; i < count; i++)
        wire_put_uint(&ids, NULL, upload->small.items[upload->next_small++]);
    struct wire_out sizes = wire_put_array(&out, WIRE_KEY(peer_bundle, sizes));
    for (size_t i = 0; i < count; i++)
        wire_put_uint(&sizes, NULL, ranges[i].size);
    send_and_free(channel, &message);
    buf_free(&block);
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
    chunk_cache_read(is_relayed ? NULL : cache, &range, 1, &block);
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
