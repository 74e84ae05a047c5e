/* The origin's own cores. Commands run there plainly, in the wrapper's process. */
#pragma once

#include "node/origin/state.h"

/* Starts waiting commands while there are cores for them. */
void home_fill(struct origin *origin);
/* Frees the cores of commands that are not using them. */
void home_tick(struct origin *origin);
void home_close(struct origin *origin);
/* Why a link that could travel is better run here; NULL for any other plan. */
const char *home_reason_to_link(const struct origin *origin, const struct plan *plan);
