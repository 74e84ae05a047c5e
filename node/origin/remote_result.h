/* Decides what a lender's result is worth. */
#pragma once

#include "node/origin/state.h"

/* Ends the lease, and hands the outcome to the wrapper, queues the task again or sends it home. */
void result_judge(struct loan *loan, struct lease *lease, const wire_value *message,
                  struct span outcome);
/* A lender has preprocessed, and waits to hear whether the cache has the result. */
void result_judge_sketch(struct loan *loan, const struct lease *lease, const wire_value *message);
/* Whether all that a result observed is still true, for this request's wrapper. */
bool result_is_fresh(const struct request *request, const struct seen *seen, struct err *why);
/* How to write an output, for a result that never looked at it. Compilers differ in whether they
 * write into an old one or replace it. That shows only if it is a link, or not what a new file
 * would be: then this is false, and the compiler must do it. */
bool result_choose_kind(const struct request *request, const char *path, enum change_kind *kind);
/* A general task's observations so far. Ends its run unless they hold. */
void result_judge_checkpoint(struct loan *loan, struct lease *lease, const wire_value *message);
