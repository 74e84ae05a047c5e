/* Keeps the running sandboxes at the priority that the stance asks for. */
#pragma once

#include "node/lender/state.h"

/* After the stance has changed, or the nursery has ended. */
void ranking_apply(struct lending *lending);
/* The same for a new nursery, which has no process yet to be sought among the PC's. */
void ranking_start(struct lending *lending);
/* Before the worker is given a task, while it has no processes but its own. */
void ranking_prepare(struct worker *worker, unsigned slot);
