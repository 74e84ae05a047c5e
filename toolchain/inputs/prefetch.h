/* Tells a lender what a task will probably read before it asks, since every question costs a
 * round trip. A wrong guess costs only bytes. */
#pragma once

#include "toolchain/compiler/plan.h"
#include "toolchain/inputs/fact_sync.h"

/* What each compiler has been seen to look for. One for the origin, as old as its catalog. */
struct habits;

struct habits *habits_new(void);
void habits_free(struct habits *habits);

/* One for each feed. Zero it to start. */
struct foresight {
    VEC(size_t) replayed; /* by habit: how many of its questions this lender has had answered */
};

void foresight_free(struct foresight *foresight);

struct forecast {
    struct habits *habits;
    struct foresight *foresight;
    struct feed *feed;
    const struct task *task;
    const struct plan *plan;
};

/* Before the task is granted. */
void foresight_prepare(const struct forecast *forecast);
/* Answers the task's question, learns from it, and adds what is likely to be asked next. */
void foresight_answer(const struct forecast *forecast, const char *path, bool follow,
                      enum want want);
