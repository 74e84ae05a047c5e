/* What a wrapper tells of a compile that it was asked to watch at home. */
#pragma once

#include "node/origin/state.h"

/* Each adds its order to CONTROL_GO_HOME, or returns false if the cache has no use for that. */
bool testimony_ask_to_watch(const struct request *request, struct wire_out *message);
bool testimony_ask_to_preprocess(const struct request *request, struct wire_out *message);
/* May free the request. */
void testimony_hear(struct request *request, const wire_value *message);
void testimony_free(struct testimony *testimony);
