#include "node/remote_cache/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "node/io/send.h"
#include "node/remote_cache/state.h"

/* A record of one chunk always passes: the number of connections bounds those. */
static bool fits(const struct remote_cache *cache, uint64_t size)
{
    return size <= CACHE_CHUNK_SIZE || cache->in_transit + size <= LIMIT_CACHE_TRANSIT;
}

static bool reserve(struct remote_cache *cache, size_t size)
{
    if (!fits(cache, size))
        return false;
    cache->in_transit += size;
    return true;
}

bool cache_transfer_add(struct cache_transfer *transfer, const struct cache_transfer_item *order)
{
    size_t waiting = transfer->orders.count - transfer->next_order;
    if (waiting >= LIMIT_CACHE_QUEUE)
        return false;
    if (transfer->next_order > waiting) {
        memmove(transfer->orders.items, transfer->orders.items + transfer->next_order,
                waiting * sizeof *order);
        transfer->orders.count = waiting;
        transfer->next_order = 0;
    }
    VEC_PUSH(transfer->orders, *order);
    return true;
}

bool cache_transfer_is_busy(const struct cache_transfer *transfer)
{
    return transfer->next_order < transfer->orders.count;
}

/* Reading a record holds up the loop, and a whole room may ask in one turn. So what has no room is
 * not read, which keeps a turn to LIMIT_CACHE_TRANSIT. */
static bool load(struct remote_cache *cache, struct cache_transfer *transfer,
                 const struct cache_transfer_item *order)
{
    if (fits(cache, storage_shared_size(cache->storage, &order->key, &order->id)) &&
        storage_read_shared(cache->storage, &order->key, &order->id, order->is_use,
                            &transfer->outgoing) &&
        !reserve(cache, transfer->outgoing.size))
        buf_free(&transfer->outgoing);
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
    if (!cache_transfer_is_busy(transfer) || channel_backlog(channel) >= CACHE_CHUNK_SIZE)
        return HAUL_RESTS;
    const struct cache_transfer_item *order = &transfer->orders.items[transfer->next_order];
    if (!transfer->outgoing.size && !load(cache, transfer, order)) {
        *lacked = *order;
        transfer->next_order++;
        return HAUL_LACKS;
    }
    size_t size = MIN_OF(transfer->outgoing.size - transfer->sent, CACHE_CHUNK_SIZE);
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, CACHE_CHUNK);
    wire_put_uint(&out, "n", order->number);
    wire_put_uint(&out, "size", transfer->outgoing.size);
    wire_put_bytes(&out, "data", span_of(transfer->outgoing.data + transfer->sent, size));
    send_and_free(channel, &message);
    transfer->sent += size;
    if (transfer->sent == transfer->outgoing.size) {
        unload(cache, transfer);
        transfer->next_order++;
    }
    return HAUL_SENT_CHUNK;
}

static void stop_expecting(struct remote_cache *cache, struct cache_transfer *transfer)
{
    cache->in_transit -= transfer->discards ? 0 : transfer->expected;
    transfer->expected = transfer->received = 0;
}

int cache_transfer_receive(struct remote_cache *cache, struct cache_transfer *transfer,
                           const wire_value *chunk, struct buf *record)
{
    struct span data = wire_bytes(chunk, "data");
    uint64_t size = wire_uint(chunk, "size");
    if (!data.size || size > CACHE_RECORD_MOST ||
        (transfer->expected && size != transfer->expected) || data.size > size - transfer->received)
        return -1;
    if (!transfer->expected) {
        transfer->expected = size;
        transfer->discards = !fits(cache, size) ||
                             !buf_try_reserve(&transfer->incoming, size, NULL) ||
                             !reserve(cache, size);
    }
    if (!transfer->discards)
        buf_append(&transfer->incoming, data.data, data.size);
    transfer->received += data.size;
    if (transfer->received < size)
        return 0;
    stop_expecting(cache, transfer);
    *record = transfer->incoming;
    transfer->incoming = (struct buf){0};
    return 1;
}

void cache_transfer_end(struct remote_cache *cache, struct cache_transfer *transfer)
{
    unload(cache, transfer);
    stop_expecting(cache, transfer);
    buf_free(&transfer->incoming);
    free(transfer->orders.items);
    *transfer = (struct cache_transfer){0};
}
