#include "node/remote_cache/transfer.h"

#include <stdlib.h>
#include <string.h>

#include "node/remote_cache/state.h"
#include "node/io/send.h"

/* A record of one chunk always passes: the number of connections bounds those. */
static bool fits(const struct exchange *exchange, uint64_t size)
{
    return size <= CACHE_CHUNK_SIZE || exchange->in_transit + size <= LIMIT_CACHE_TRANSIT;
}

static bool reserve(struct exchange *exchange, size_t size)
{
    if (!fits(exchange, size))
        return false;
    exchange->in_transit += size;
    return true;
}

bool haul_order(struct haul *haul, const struct order *order)
{
    size_t waiting = haul->orders.count - haul->next_order;
    if (waiting >= LIMIT_CACHE_QUEUE)
        return false;
    if (haul->next_order > waiting) {
        memmove(haul->orders.items, haul->orders.items + haul->next_order, waiting * sizeof *order);
        haul->orders.count = waiting;
        haul->next_order = 0;
    }
    VEC_PUSH(haul->orders, *order);
    return true;
}

bool haul_is_busy(const struct haul *haul)
{
    return haul->next_order < haul->orders.count;
}

/* Reading a record holds up the loop, and a whole room may ask in one turn. So what has no room is
 * not read, which keeps a turn to LIMIT_CACHE_TRANSIT. */
static bool load(struct exchange *exchange, struct haul *haul, const struct order *order)
{
    if (fits(exchange, vault_shared_size(exchange->vault, &order->key, &order->id)) &&
        vault_read_shared(exchange->vault, &order->key, &order->id, order->is_use,
                          &haul->outgoing) &&
        !reserve(exchange, haul->outgoing.size))
        buf_free(&haul->outgoing);
    haul->sent = 0;
    return haul->outgoing.size;
}

static void unload(struct exchange *exchange, struct haul *haul)
{
    exchange->in_transit -= haul->outgoing.size;
    buf_free(&haul->outgoing);
}

enum haul_step haul_send(struct exchange *exchange, struct haul *haul, struct channel *channel,
                         struct order *lacked)
{
    if (!haul_is_busy(haul) || channel_backlog(channel) >= CACHE_CHUNK_SIZE)
        return HAUL_RESTS;
    const struct order *order = &haul->orders.items[haul->next_order];
    if (!haul->outgoing.size && !load(exchange, haul, order)) {
        *lacked = *order;
        haul->next_order++;
        return HAUL_LACKS;
    }
    size_t size = MIN_OF(haul->outgoing.size - haul->sent, CACHE_CHUNK_SIZE);
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, CACHE_CHUNK);
    wire_put_uint(&out, "n", order->number);
    wire_put_uint(&out, "size", haul->outgoing.size);
    wire_put_bytes(&out, "data", span_of(haul->outgoing.data + haul->sent, size));
    send_and_free(channel, &message);
    haul->sent += size;
    if (haul->sent == haul->outgoing.size) {
        unload(exchange, haul);
        haul->next_order++;
    }
    return HAUL_SENT_CHUNK;
}

static void stop_expecting(struct exchange *exchange, struct haul *haul)
{
    exchange->in_transit -= haul->discards ? 0 : haul->expected;
    haul->expected = haul->received = 0;
}

int haul_receive(struct exchange *exchange, struct haul *haul, const wire_value *chunk,
                 struct buf *record)
{
    struct span data = wire_bytes(chunk, "data");
    uint64_t size = wire_uint(chunk, "size");
    if (!data.size || size > VAULT_RECORD_MOST || (haul->expected && size != haul->expected) ||
        data.size > size - haul->received)
        return -1;
    if (!haul->expected) {
        haul->expected = size;
        haul->discards = !fits(exchange, size) || !buf_try_reserve(&haul->incoming, size, NULL) ||
                         !reserve(exchange, size);
    }
    if (!haul->discards)
        buf_append(&haul->incoming, data.data, data.size);
    haul->received += data.size;
    if (haul->received < size)
        return 0;
    stop_expecting(exchange, haul);
    *record = haul->incoming;
    haul->incoming = (struct buf){0};
    return 1;
}

void haul_end(struct exchange *exchange, struct haul *haul)
{
    unload(exchange, haul);
    stop_expecting(exchange, haul);
    buf_free(&haul->incoming);
    free(haul->orders.items);
    *haul = (struct haul){0};
}
