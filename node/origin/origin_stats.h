/* What `mesh stats` and `mesh top` are told of the origin's commands. */
#pragma once

#include "node/origin/state.h"

/* The wrapper is being told where its command ran, or is to run. */
void account_answer(struct request *request, enum history_kind kind);
