/* Records on a connection: one at a time, in chunks, so that small messages can pass them. */
#pragma once

#include "node/io/chunk.h"
#include "node/remote_cache/remote_cache.h"

struct cache_transfer_item {
    uint64_t number; /* of the lookup that it answers; 0 for a push */
    struct hash key, id;
    bool is_use; /* as opposed to a repair */
};

/* Zero it to start. */
struct cache_transfer {
    VEC(struct cache_transfer_item) queue;
    size_t next;
    struct buf outgoing;
    size_t sent;
    struct chunk_reader incoming;
};

enum cache_transfer_step {
    TRANSFER_IDLE, /* nothing is left, or the channel has enough until it is drained */
    TRANSFER_SENT_CHUNK,
    TRANSFER_LACKS,
};

/* False if too many wait. */
bool cache_transfer_add(struct cache_transfer *transfer, const struct cache_transfer_item *item);
bool cache_transfer_is_busy(const struct cache_transfer *transfer);
/* With TRANSFER_LACKS, `lacked` is an item that cannot be met. */
enum cache_transfer_step cache_transfer_send(struct remote_cache *cache,
                                             struct cache_transfer *transfer,
                                             struct channel *channel,
                                             struct cache_transfer_item *lacked);
/* -1 for a chunk that makes no sense, 0 if more are to come, or 1 and the caller owns `record`,
 * which is unchecked and may be empty. */
int cache_transfer_receive(struct remote_cache *cache, struct cache_transfer *transfer,
                           const wire_value *message, struct buf *record);
void cache_transfer_end(struct remote_cache *cache, struct cache_transfer *transfer);
