/* How long a compile will take, which orders the queue, and how much memory it will need. */
#pragma once

#include "base/table.h"
#include "toolchain/command/plan.h"

struct estimate {
    uint32_t cpu_ms, memory_mb;
};

/* Zero it to start. */
struct estimates {
    struct table by_source;
};

/* What the source took last time, or else a guess from its size. */
struct estimate estimates_guess(const struct estimates *estimates, const struct plan *plan);
void estimates_learn(struct estimates *estimates, const struct plan *plan, struct estimate took);
void estimates_free(struct estimates *estimates);
