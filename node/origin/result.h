/* Decides what a lender's result is worth. */
#pragma once

#include "node/origin/state.h"

/* Ends the lease, and hands the outcome to the wrapper, queues the task again or sends it home. */
void result_judge(struct loan *loan, struct lease *lease, const wire_value *message,
                  struct span outcome);
/* A lender has preprocessed, and waits to hear whether the cache has the result. */
void result_judge_sketch(struct loan *loan, const struct lease *lease, const wire_value *message);
