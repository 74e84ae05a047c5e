/* How long a compile will take, which orders the queue. */
#pragma once

#include "base/table.h"
#include "toolchain/command/plan.h"

/* Zero it to start. */
struct estimates {
    struct table by_source;
};

/* What the source took last time, or else a guess from its size. */
uint32_t estimates_guess(const struct estimates *estimates, const struct plan *plan);
void estimates_learn(struct estimates *estimates, const struct plan *plan, uint32_t cpu_ms);
void estimates_free(struct estimates *estimates);
