/* What a wrapper reports of a compile that it was asked to preprocess or trace. */
#pragma once

#include "node/origin/state.h"

/* Any message that the request's state does not expect ends it. */
void local_trace_on_message(struct request *request, const wire_value *message);
