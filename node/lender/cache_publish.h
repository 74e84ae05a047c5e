/* A lender publishes the results that it ran itself, under labels that its own supervisor made. */
#pragma once

#include "node/lender/state.h"

/* `result` is the supervisor's message. Returns whether anything was published. */
bool cache_publish(const struct lease *lease, const wire_value *result);
/* Adds the labels to the message for the origin, which keeps a copy for itself. */
void cache_publish_pass_on(const wire_value *result, struct wire_out *message);
