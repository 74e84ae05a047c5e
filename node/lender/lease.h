/* A stolen task's life on the lender. */
#pragma once

#include "node/lender/state.h"
#include "node/proto/peer.h"

/* Takes the task in a PEER_TASK, or rejects it. */
void hold_take(struct borrower *borrower, const wire_value *message);
/* Somebody now waits for it. */
void hold_promote(struct hold *hold);
struct hold *hold_find(const struct borrower *borrower, uint64_t lease);
void hold_start(struct hold *hold);

/* These free the hold, and kill its processes if it still has any. */
void hold_drop(struct hold *hold);
void hold_hand_back(struct hold *hold, enum return_cause cause);
void hold_send_home(struct hold *hold, const char *reason);
void hold_fail(struct hold *hold, const char *reason);
/* Passes a SUPERVISOR_RESULT on to the origin. */
void hold_finish(struct hold *hold, const wire_value *result);
