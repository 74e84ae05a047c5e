/* Records on a connection: one at a time, in chunks, so that small messages can pass them. */
#include <stdlib.h>
#include <string.h>

#include "node/io/send.h"
#include "node/remote_cache/state.h"

/* A record of one chunk always passes: the number of connections bounds those. */
static bool fits(const struct remote_cache *cache, uint64_t size)
{
    return size <= CHUNK_SIZE || cache->in_transit + size <= LIMIT_CACHE_TRANSIT;
}

bool cache_transfer_add(struct cache_transfer *transfer, const struct cache_transfer_item *item)
{
    size_t waiting = transfer->queue.count - transfer->next;
    if (waiting >= LIMIT_CACHE_QUEUE)
        return false;
    if (transfer->next > waiting) {
        memmove(transfer->queue.items, transfer->queue.items + transfer->next,
                waiting * sizeof *item);
        transfer->queue.count = waiting;
        transfer->next = 0;
    }
    VEC_PUSH(transfer->queue, *item);
    return true;
}

bool cache_transfer_is_busy(const struct cache_transfer *transfer)
{
    return transfer->next < transfer->queue.count;
}

/* Reading a record holds up the loop, and a whole classroom may ask in one turn. So what does not
 * fit is not read, which keeps a turn to LIMIT_CACHE_TRANSIT. */
static bool load(struct remote_cache *cache, struct cache_transfer *transfer,
                 const struct cache_transfer_item *item)
{
    if (!fits(cache, storage_shared_size(cache->storage, &item->key, &item->id)) ||
        !storage_read_shared(cache->storage, &item->key, &item->id, item->is_use,
                             &transfer->outgoing))
        return false;
    if (!fits(cache, transfer->outgoing.size))
        buf_free(&transfer->outgoing);
    cache->in_transit += transfer->outgoing.size;
    transfer->sent = 0;
    return transfer->outgoing.size;
}

static void unload(struct remote_cache *cache, struct cache_transfer *transfer)
{
    cache->in_transit -= transfer->outgoing.size;
    buf_free(&transfer->outgoing);
}

enum cache_transfer_step cache_transfer_send(struct remote_cache *cache,
                                             struct cache_transfer *transfer,
                                             struct channel *channel,
                                             struct cache_transfer_item *lacked)
{
    if (!cache_transfer_is_busy(transfer) || chunk_must_wait(channel))
        return TRANSFER_IDLE;
    const struct cache_transfer_item *item = &transfer->queue.items[transfer->next];
    if (!transfer->outgoing.size && !load(cache, transfer, item)) {
        *lacked = *item;
        transfer->next++;
        return TRANSFER_LACKS;
    }
    transfer->sent =
        chunk_send(channel, item->number, buf_span(&transfer->outgoing), transfer->sent);
    if (transfer->sent == transfer->outgoing.size) {
        unload(cache, transfer);
        transfer->next++;
    }
    return TRANSFER_SENT_CHUNK;
}

static void stop_expecting(struct remote_cache *cache, struct cache_transfer *transfer)
{
    cache->in_transit -= transfer->incoming.discards ? 0 : transfer->incoming.size;
    chunk_reader_clear(&transfer->incoming);
}

int cache_transfer_receive(struct remote_cache *cache, struct cache_transfer *transfer,
                           const wire_value *message, struct buf *record)
{
    struct chunk chunk = WIRE_READ(chunk, message);
    struct chunk_reader *reader = &transfer->incoming;
    bool is_first = !reader->size;
    if (is_first)
        reader->discards = !fits(cache, chunk.size);
    int status = chunk_reader_add(reader, &chunk, CACHE_RECORD_MOST, NULL);
    if (is_first && !reader->discards)
        cache->in_transit += reader->size;
    if (status > 0) {
        *record = reader->bytes;
        reader->bytes = (struct buf){0};
        stop_expecting(cache, transfer);
    }
    return status;
}

void cache_transfer_end(struct remote_cache *cache, struct cache_transfer *transfer)
{
    unload(cache, transfer);
    stop_expecting(cache, transfer);
    free(transfer->queue.items);
    *transfer = (struct cache_transfer){0};
}
