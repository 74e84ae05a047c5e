/* Acts on what a lender reports of a task, as result_check.h decides. */
#pragma once

#include "node/origin/state.h"
#include "node/proto/peer.h"

/* Ends the lease, and finishes the request, queues it again or falls back to a local run.
 * `accesses` is the access log of a cross compile. */
void remote_result_on_result(struct lender_conn *conn, struct dispatch_lease *lease,
                             const struct peer_result *reply, struct span accesses);
/* A generic task's observations so far. Ends its run unless they hold. */
void remote_result_on_checkpoint(struct lender_conn *conn, struct dispatch_lease *lease,
                                 const wire_value *message);
/* A lender has preprocessed, and waits to hear whether the cache has the result. */
void remote_result_on_cpp_key(struct lender_conn *conn, const struct dispatch_lease *lease,
                              const wire_value *message);
