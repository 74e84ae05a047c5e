/* What a wrapper tells of a compile that it was asked to watch at home. */
#pragma once

#include "node/origin/state.h"

/* Each adds its order to CONTROL_RUN_LOCAL, or returns false if the cache has no use for that. */
bool local_trace_ask_to_trace(const struct request *request, struct wire_out *message);
bool local_trace_ask_to_preprocess(const struct request *request, struct wire_out *message);
/* May free the request. */
void local_trace_on_message(struct request *request, const wire_value *message);
void local_trace_free(struct local_trace *local_trace);
