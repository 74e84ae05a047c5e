/* The node's end of its supervisor processes. */
#pragma once

#include "node/lender/state.h"

/* How the error of sandbox_pool_test starts. */
#define LENDER_CANNOT_SANDBOX "it cannot sandbox tasks"

/* Starts a sandbox and waits for it, to learn whether this PC can have one. Silence is no
 * refusal. */
int sandbox_pool_test(struct lender *lender, struct err *err);

/* An idle worker of this origin's, or a new one. */
struct pooled_sandbox *sandbox_pool_acquire(struct origin_conn *conn, struct err *err);
void sandbox_pool_run(struct pooled_sandbox *sandbox, struct lease *lease);
/* Lets it go on after a question; with a `failure` the task fails. */
void sandbox_pool_answer(struct pooled_sandbox *sandbox, const char *failure);
/* Kills and frees a worker that has no hold. */
void sandbox_pool_retire(struct pooled_sandbox *sandbox);
/* Hands every task back, and retires every worker. */
void sandbox_pool_stop_all(struct lender *lender);
/* Once there are no workers. */
void sandbox_pool_end_zygote(struct lender *lender);
/* A message of toolchain/action/stream.h for its task, which has been sent to it. */
void sandbox_pool_pass_stream(struct pooled_sandbox *sandbox, struct span stream);
