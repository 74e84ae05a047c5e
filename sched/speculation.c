#include "sched/speculation.h"

#include "base/limits.h"
#include "base/mem.h"

/* What each core may risk before the build has confirmed anything. */
#define ALLOWANCE_MS 10000
#define LEAD_PER_USED 4
#define MOST_HELD (64 * MIB)
/* A long compile is started this many of its own lengths early, since estimates are rough and a
 * late one stops the build. Taking the longest first outright would leave a serial build waiting at
 * its first short file until the end, with all its own steps still to do. */
#define HEAD_START 4
/* The build and the dispatching of its tasks take about one core for this many lent. */
#define LENT_PER_KEPT 16
#define FEW_LENT 4

size_t speculation_most_bytes(uint32_t free_mb)
{
    return MIN_OF(MOST_HELD, MIN_OF(free_mb, 1024) * MIB / 8);
}

bool speculation_is_far_ahead(const struct speculation_budget *budget, uint32_t cores,
                              size_t most_bytes)
{
    return budget->held_bytes >= most_bytes ||
           budget->open_ms >= (uint64_t)cores * ALLOWANCE_MS + LEAD_PER_USED * budget->used_ms;
}

bool speculation_may_start(const struct speculation_budget *budget, uint32_t cores,
                           size_t most_bytes)
{
    return !speculation_is_far_ahead(budget, cores, most_bytes) &&
           budget->wasted_ms < 2 * (uint64_t)cores * ALLOWANCE_MS + budget->demanded_ms / 4;
}

int64_t speculation_deadline(uint64_t earlier_ms, uint32_t expected_ms, uint32_t cores)
{
    return (int64_t)(earlier_ms / MAX_OF(cores, 1)) - HEAD_START * (int64_t)expected_ms;
}

uint32_t speculation_own_cores(uint32_t cores, uint32_t busy_cores, uint32_t lent_cores)
{
    uint32_t kept = (lent_cores + LENT_PER_KEPT - FEW_LENT) / LENT_PER_KEPT;
    /* A single core could only do the same work in another order. */
    return cores + lent_cores < 2 ? 0 : cores - MIN_OF(cores, busy_cores + kept);
}
