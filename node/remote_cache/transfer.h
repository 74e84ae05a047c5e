/* Records on a connection: one at a time, in chunks, so that small messages can pass them. */
#pragma once

#include "node/remote_cache/remote_cache.h"

struct order {
    uint64_t number; /* of the search that it answers; 0 for a push */
    struct hash key, id;
    bool is_use; /* as opposed to a repair */
};

/* Zero it to start. */
struct haul {
    VEC(struct order) orders;
    size_t next_order;
    struct buf outgoing, incoming;
    size_t sent, received, expected;
    bool discards; /* there is no memory to spare for what is coming */
};

enum haul_step {
    HAUL_RESTS, /* nothing is left, or the channel has enough until it is drained */
    HAUL_SENT_CHUNK,
    HAUL_LACKS,
};

/* False if too many wait. */
bool haul_order(struct haul *haul, const struct order *order);
bool haul_is_busy(const struct haul *haul);
/* With HAUL_LACKS, `lacked` is an order that cannot be met. */
enum haul_step haul_send(struct exchange *exchange, struct haul *haul, struct channel *channel,
                         struct order *lacked);
/* -1 for a chunk that makes no sense, 0 if more are to come, or 1 and the caller owns `record`,
 * which is unchecked and may be empty. */
int haul_receive(struct exchange *exchange, struct haul *haul, const wire_value *chunk,
                 struct buf *record);
void haul_end(struct exchange *exchange, struct haul *haul);
