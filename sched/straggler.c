#include "sched/straggler.h"

#include <stdlib.h>

#define MEMORY_MS 8000.0
#define LEAST_MEASURE_MS 1200
/* Measured paces scatter, so only a wide gap counts. */
#define SLOW_FACTOR 3.0
#define STALLED_MS 8000
#define STARVED_MS 3000
#define STARVED_FACTOR 10
#define WARM_MS 400
#define NEARLY_MS 400

void straggler_measure(struct dispatch_lease *lease, uint64_t now, uint32_t cpu_ms)
{
    struct dispatch_lender *lender = lease->lender;
    /* An open-ended task may be asleep, which says nothing of its lender. */
    double wall_ms = lease->job->is_open_ended ? 0 : (double)(now - lease->measured_at);
    double kept = MEMORY_MS / (MEMORY_MS + wall_ms);
    lender->wall_ms = lender->wall_ms * kept + wall_ms;
    lender->cpu_ms = lender->cpu_ms * kept +
                     (lease->job->is_open_ended ? 0 : cpu_ms - MIN_OF(cpu_ms, lease->cpu_ms));
    lender->is_warm |= cpu_ms > WARM_MS;
    lease->measured_at = now;
    lease->cpu_ms = MAX_OF(cpu_ms, lease->cpu_ms);
}

/* Wall time for each unit of processor time; 0 if it is not known yet. */
static double slowness_of(const struct dispatch_lender *lender)
{
    return lender->wall_ms < LEAST_MEASURE_MS ? 0 : lender->wall_ms / (lender->cpu_ms + 1);
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void straggler_review(struct dispatch *dispatch)
{
    double *known = mem_new(dispatch->lenders.count * sizeof *known);
    size_t count = 0;
    for (size_t i = 0; i < dispatch->lenders.count; i++)
        if ((known[count] = slowness_of(dispatch->lenders.items[i])) > 0)
            count++;
    qsort(known, count, sizeof *known, compare);
    dispatch->slowness = count ? MAX_OF(known[(count - 1) / 2], 1) : 1;
    free(known);
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        struct dispatch_lender *lender = dispatch->lenders.items[i];
        lender->is_slow = slowness_of(lender) > SLOW_FACTOR * dispatch->slowness;
    }
}

bool straggler_should_race(const struct dispatch *dispatch, const struct dispatch_lease *lease,
                           uint64_t now)
{
    /* The last test is for an old processor, whose tasks get their time but little done in it. */
    return lease->lender->is_slow || now - lease->measured_at > STALLED_MS ||
           (double)(now - lease->since) > (6.0 * lease->job->most_ms + 2000) * dispatch->slowness;
}

bool straggler_is_starved(const struct dispatch_lease *lease, uint64_t now)
{
    uint64_t wall_ms = now - lease->since;
    return lease->lender->is_in_use && lease->is_started && !lease->job->is_open_ended &&
           wall_ms > STARVED_MS && wall_ms > STARVED_FACTOR * (uint64_t)lease->cpu_ms &&
           lease->cpu_ms < lease->job->most_ms;
}

bool straggler_is_nearly_free(const struct dispatch_lender *lender)
{
    size_t busy = 0;
    for (size_t i = 0; i < lender->leases.count; i++) {
        const struct dispatch_lease *lease = lender->leases.items[i];
        busy += !lease->is_started || lease->job->most_ms > (uint64_t)lease->cpu_ms + NEARLY_MS;
    }
    return busy < lender->slots;
}
