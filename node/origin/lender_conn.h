/* The origin's conversation with one lender. */
#pragma once

#include "node/origin/state.h"

extern const struct dispatch_callbacks lender_conn_dispatch_callbacks;

/* Ends the connection, if there is one. Its tasks are queued again. */
void lender_conn_disconnect(struct lender_conn *conn, bool has_failed);
/* Ends a lease that brought no result. Returns as dispatch_end_lease does. */
bool lender_conn_end_lease(struct dispatch_lease *lease, enum lease_ending ending,
                           enum attempt_result fate);
/* By what the member says of itself, and by what its connection has proved. */
bool lender_conn_is_trusted(const struct lender_conn *conn);
/* Connects without waking the lender, which then keeps the files of the connection just ended. */
void lender_conn_resume(struct lender_conn *conn);
/* Keeps the leases alive, or ends them if the lender has fallen silent. */
void lender_conn_tick(struct lender_conn *conn);
/* A job is queued that somebody waits for. A lender that knows only of speculative ones would serve
 * other origins first. */
void lender_conn_note_awaited(struct lender_conn *conn);
/* Somebody now waits for this speculative job, which has a lease. */
void lender_conn_promote(struct job *job);
