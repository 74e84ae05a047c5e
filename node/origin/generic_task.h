/* What sets a generic command's request apart from a compile's. */
#pragma once

#include "node/origin/state.h"
#include "node/proto/control.h"

/* Reads what the wrapper asks for. */
void generic_task_open(struct request *request, const struct control_run *run);
/* Tells the request's new job where it may run. */
void generic_task_constrain_job(struct request *request);
/* Leaves out the changes that are not to be applied. True if there were any. */
bool generic_task_trim(const struct request *request, struct result *result);
/* Answers, with the reason, each request for one peer that this peer will not run, and
 * each test that can wait no longer. */
void generic_task_review(struct origin *origin);
/* Passes a CONTROL_STREAM on to the lender. */
void generic_task_on_stream(struct request *request, const wire_value *message);
/* Else it is enough that each of its observations held when it was made. */
bool generic_task_must_hold_throughout(const struct request *request);
