/* The node's end of its supervisor processes. */
#pragma once

#include "node/lender/state.h"

/* How the error of worker_probe starts. */
#define WORKER_CANNOT_SANDBOX "it cannot sandbox tasks"

/* Starts a sandbox and waits for it, to learn whether this PC can have one. Silence is no
 * refusal. */
int worker_probe(struct lending *lending, struct err *err);

/* An idle worker of this origin's, or a new one. */
struct worker *worker_acquire(struct borrower *borrower, struct err *err);
void worker_run(struct worker *worker, struct hold *hold);
/* Lets it go on after a question; with a `failure` the task fails. */
void worker_answer(struct worker *worker, const char *failure);
/* Kills and frees a worker that has no hold. */
void worker_retire(struct worker *worker);
/* Hands every task back, and retires every worker. */
void worker_stop_all(struct lending *lending);
/* Once there are no workers. */
void worker_end_nursery(struct lending *lending);
/* A message of toolchain/action/stream.h for its task, which has been sent to it. */
void worker_pass_stream(struct worker *worker, struct span stream);
