/* Tells a lender what a task will probably read before it asks, since every question costs a
 * round trip. A wrong guess costs only bytes. */
#pragma once

#include "toolchain/compiler/plan.h"
#include "toolchain/inputs/fact_sync.h"

/* What each compiler has been seen to look for. One for the origin, as old as its file cache. */
struct prefetch_history;

struct prefetch_history *prefetch_history_new(void);
void prefetch_history_free(struct prefetch_history *history);

/* One for each fact_sync. Zero it to start. */
struct prefetch_state {
    VEC(size_t) replayed; /* by profile: how many of its questions this lender has had answered */
};

void prefetch_state_free(struct prefetch_state *state);

struct prefetch_ctx {
    struct prefetch_history *history;
    struct prefetch_state *state;
    struct fact_sync *sync;
    const struct task *task;
    const struct plan *plan;
};

/* Before the task is granted. */
void prefetch_prepare(const struct prefetch_ctx *ctx);
/* Answers the task's question, learns from it, and adds what is likely to be asked next. */
void prefetch_answer(const struct prefetch_ctx *ctx, const char *path, bool follow,
                     enum fact_want want);
