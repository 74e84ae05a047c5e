/* Passes big public files on to other lenders while they arrive, so that the origin sends each
 * once. The compressed chunks wait in an unlinked file: a spool. */
#pragma once

#include "node/lender/state.h"

/* Made before the file is asked for, so it is there before anybody can be referred to it. NULL if
 * there is one already, or no room. */
struct relay_spool *spool_open(struct origin_conn *conn, const struct hash *hash, uint64_t size);
/* `gap_ms` is the time since the chunk before it came. */
void spool_add(struct relay_spool *spool, struct span block, bool is_last, uint64_t gap_ms);
/* Turns its followers away, now and from now on. */
void spool_withdraw(struct relay_spool *spool);
/* The download lets go. A sound spool is kept until the node has been idle for a while. */
void spool_release(struct relay_spool *spool, bool is_sound);

/* Takes over a connection whose first message was PEER_RELAY. */
void relay_serve(struct lender *lender, struct channel *channel, const wire_value *message);
/* Drops released spools until the rest fit their share of the store. Returns the bytes on disk. */
uint64_t relay_trim(struct lender *lender);
/* Call it once there are no downloads. */
void relay_forget(struct lender *lender);
