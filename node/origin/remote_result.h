/* Decides what a lender's result is worth. */
#pragma once

#include "node/origin/state.h"

/* Ends the lease, and hands the outcome to the wrapper, queues the task again or sends it home. */
void remote_result_on_result(struct lender_conn *conn, struct dispatch_lease *lease,
                             const wire_value *message, struct span result);
/* A lender has preprocessed, and waits to hear whether the cache has the result. */
void remote_result_on_cpp_key(struct lender_conn *conn, const struct dispatch_lease *lease,
                              const wire_value *message);
/* Whether all that a result observed is still true, for this request's wrapper. */
bool result_check_is_fresh(const struct request *request, const struct observations *observed,
                           struct err *why);
/* How to write an output, for a result that never looked at it. Compilers differ in whether they
 * write into an old one or replace it. That shows only if it is a link, or not what a new file
 * would be: then this is false, and the compiler must do it. */
bool result_check_output(const struct request *request, const char *path, enum change_kind *kind);
/* A general task's observations so far. Ends its run unless they hold. */
void remote_result_on_checkpoint(struct lender_conn *conn, struct dispatch_lease *lease,
                                 const wire_value *message);
