/* What a wrapper tells of a compile that it was asked to watch at home. */
#pragma once

#include "node/origin/state.h"

/* Adds to CONTROL_GO_HOME what the wrapper is to watch. False if that is nothing. */
bool testimony_ask(struct request *request, struct wire_out *message);
/* May free the request. */
void testimony_hear(struct request *request, const wire_value *message);
void testimony_free(struct testimony *testimony);
