/* A stolen task's life on the lender. */
#pragma once

#include "node/lender/state.h"
#include "node/proto/peer.h"

/* Takes the task in a PEER_TASK, or rejects it. */
void lease_take(struct origin_conn *conn, const wire_value *message);
/* Somebody now waits for it. */
void lease_promote(struct lease *lease);
struct lease *lease_find(const struct origin_conn *conn, uint64_t id);
void lease_start(struct lease *lease);

/* These free the hold, and kill its processes if it still has any. */
void lease_drop(struct lease *lease);
void lease_return(struct lease *lease, enum return_cause cause);
void lease_decline(struct lease *lease, const char *reason);
void lease_fail(struct lease *lease, const char *reason);
/* Passes a SUPERVISOR_RESULT on to the origin. */
void hold_finish(struct lease *lease, const wire_value *reply);
