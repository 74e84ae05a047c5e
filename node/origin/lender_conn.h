/* The origin's conversation with one lender. */
#pragma once

#include "node/origin/state.h"

extern const struct dispatch_callbacks loan_dispatch_callbacks;

/* Ends the connection, if there is one. Its tasks are queued again. */
void loan_disconnect(struct loan *loan, bool has_failed);
/* By what the member says of itself, and by what its connection has proved. */
bool loan_is_trusted(const struct loan *loan);
/* Connects without waking the lender, which then keeps the files of the connection just ended. */
void loan_resume(struct loan *loan);
/* Keeps the leases alive, or ends them if the lender has fallen silent. */
void loan_tick(struct loan *loan);
/* A job is queued that somebody waits for. A lender that knows only of speculative ones would serve
 * other origins first. */
void loan_note_awaited(struct loan *loan);
/* Somebody now waits for this speculative job, which has a lease. */
void loan_promote(struct job *job);
