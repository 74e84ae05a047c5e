/* Looking ahead in a `mesh build`. Its predictor says which compiles are coming; they are run as
 * speculative requests, in order and within a budget, and real requests take over their results. */
#pragma once

#include "node/origin/state.h"

/* Takes over a predictor's channel. All that is done for it ends with that. */
void lookahead_open(struct origin *origin, struct channel *predictor, const wire_value *message);
void lookahead_close_all(struct origin *origin);

/* For a real request that could run remotely; `env` is its whole environment. It is done afterwards
 * if work that was done ahead has taken its place. */
void lookahead_match(struct request *real, const struct strings *env);
/* The request has to run. If nobody foresaw it, its build's predictor is told. */
void lookahead_note_miss(const struct request *real);
/* Starts what may be started now. */
void lookahead_advance(struct origin *origin);
/* Learns of files that have changed while no task was sent or checked. */
void lookahead_tick(struct origin *origin);
