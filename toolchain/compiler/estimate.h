/* How long a task will take, which orders the queue, and how much memory it will need. */
#pragma once

#include "toolchain/compiler/plan.h"

struct estimate {
    uint32_t cpu_ms, memory_mb;
};

/* Zero it to start. */
struct estimates {
    struct estimate_slot *slots; /* a table of fixed size */
};

/* What it took last time, or else a guess from the size of its inputs. */
struct estimate estimates_guess(const struct estimates *estimates, const struct plan *plan);
/* The same, but much more where the guess is blind. */
uint32_t estimates_most_ms(const struct estimates *estimates, const struct plan *plan);
/* The memory to set aside for a local run, where a guess that is too low gets a command killed. */
uint32_t estimates_most_mb(const struct estimates *estimates, const struct plan *plan);
void estimates_learn(struct estimates *estimates, const struct plan *plan, struct estimate took);
/* For a link that ran locally, where only its duration is seen. `name` is its plan's. */
void estimates_learn_duration(struct estimates *estimates, const char *name, uint64_t ms);
/* Whether a link takes long enough to repay moving its inputs and output. */
bool estimates_link_is_worth_sending(const struct estimates *estimates, const struct plan *plan);
void estimates_free(struct estimates *estimates);
