/* What sets a general command's request apart from a compile's. */
#pragma once

#include "node/origin/state.h"

/* Reads what the wrapper asks for. */
void errand_open(struct request *request, const wire_value *message);
/* Tells the request's new job where it may run. */
void errand_steer(struct request *request);
/* Leaves out the changes that are not to be applied. True if there were any. */
bool errand_trim(const struct request *request, struct outcome *outcome);
/* Answers, with the reason, each request for one peer that this peer will not run. */
void errand_review(struct origin *origin);
void errand_end(struct request *request);

/* Both pass on a message of toolchain/action/stream.h: a CONTROL_STREAM from the wrapper, and the reverse.
 */
void errand_hear(struct request *request, const wire_value *message);
void errand_pass_stream(const struct lease *lease, struct span stream);
/* Else it is enough that each of its observations held when it was made. */
bool errand_must_hold_throughout(const struct request *request);
