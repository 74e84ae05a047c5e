/* Keeps the running sandboxes at the priority that the stance asks for. */
#pragma once

#include "node/lender/state.h"

/* After the stance has changed, or the nursery has ended. */
void renice_apply(struct lender *lender);
/* The same for a new nursery, which has no process yet to be sought among the PC's. */
void renice_start(struct lender *lender);
/* Before the worker is given a task, while it has no processes but its own. */
void renice_prepare(struct pooled_sandbox *sandbox, unsigned slot);
