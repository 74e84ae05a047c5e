/* The lender's side of work stealing: which origin to ask next. No I/O and no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One origin, as a lender sees it. Zero it to start. */
struct steal_source {
    bool is_local; /* a user of this very PC, whose build comes first */
    bool has_work;
    bool is_speculating; /* nobody waits for the work that it has */
    bool refuses_ahead;
    uint32_t held;             /* its tasks here, running or waiting */
    uint32_t held_speculative; /* of those, the ones that give way to other origins' */
    uint32_t asked;            /* steals that it has not answered */
    uint64_t asked_at;
    uint64_t served_in; /* the turn in which it was last asked */
};

struct steal {
    size_t source;
    bool ahead; /* no core is idle: the task is fetched for, and waits */
};

/* `cores` is how many this PC can lend now. Returns false if there is nothing to ask; otherwise
 * the steal is recorded, and the caller sends it and calls again. */
bool steal_next(struct steal_source *const *sources, size_t count, uint32_t cores, uint64_t now,
                struct steal *steal);

void steal_woken(struct steal_source *source, bool is_speculating);
/* Returns whether the task was asked for. The caller counts it in `held` if it keeps it. */
bool steal_granted(struct steal_source *source);
void steal_refused(struct steal_source *source, bool ahead);
