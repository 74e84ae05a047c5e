/* How fast lenders are getting on, and what follows for the tasks that they hold. */
#pragma once

#include "sched/dispatch.h"

void straggler_measure(struct dispatch_lease *lease, uint64_t now, uint32_t cpu_ms);
/* Compares the lenders: sets dispatch->slowness, and each one's is_slow. */
void straggler_review(struct dispatch *dispatch);
/* Whether another lender would probably finish this started task first, even from scratch. */
bool straggler_should_race(const struct dispatch *dispatch, const struct dispatch_lease *lease,
                           uint64_t now);
/* Whether the lender's owner leaves the task so little time that it is better begun again. Unlike
 * the above, this needs no other lender to compare with. */
bool straggler_is_starved(const struct dispatch_lease *lease, uint64_t now);
/* Whether one of the lender's cores will soon need the task that it would hold ahead. */
bool straggler_is_nearly_free(const struct dispatch_lender *lender);
