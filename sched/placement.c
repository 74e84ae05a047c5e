#include "sched/placement.h"

#include "sched/straggler.h"

#define STUCK_MS 60000
/* A task held ahead for this long is behind one that is longer than expected. */
#define KEPT_WAITING_MS 500
#define RETRY_PATIENCE_MS 500
#define OUTLIER_FACTOR 4

bool placement_is_available(const struct dispatch_lender *lender, uint64_t now)
{
    return lender->slots && now >= lender->backoff_until;
}

bool placement_is_usable(const struct dispatch_lender *lender, uint64_t now)
{
    return !lender->is_own && placement_is_available(lender, now);
}

bool placement_is_worth_awaiting(const struct dispatch_lender *lender, uint64_t now)
{
    bool is_still_lost = lender->failures && !lender->is_connected &&
                         lender->state == LENDER_AWAKE &&
                         now >= lender->woken_at + RETRY_PATIENCE_MS;
    return placement_is_usable(lender, now) && !is_still_lost;
}

static bool suits(const struct job *job, const struct dispatch_lender *lender)
{
    if ((job->only_lender && job->only_lender != lender) ||
        (lender->is_own && (!job->is_speculative || job->most_mb > lender->spare_mb)))
        return false;
    return !(job->needs_same_cpu && lender->cpu_differs) &&
           !(lender->barred_kinds >> job->kind & 1) &&
           (!lender->spare_mb || job->expected_mb <= lender->spare_mb);
}

static bool suits_local(const struct dispatch *dispatch, const struct job *job)
{
    return !job->prefers_peer && !job->is_speculative && job->most_mb <= dispatch->local_spare_mb;
}

size_t placement_idle_slots(const struct dispatch_lender *lender)
{
    return lender->slots - MIN_OF(lender->slots, lender->leases.count);
}

bool placement_has_promised(const struct dispatch_lender *lender, uint64_t now)
{
    return lender->state == LENDER_AWAKE && now < lender->woken_at + PLACEMENT_PROMISE_MS;
}

static bool is_weak(const struct dispatch_lender *lender)
{
    return lender->is_in_use || lender->is_slow;
}

bool placement_may_hold_ahead(const struct dispatch_lender *lender)
{
    return !lender->is_slow && !lender->is_own && straggler_is_nearly_free(lender);
}

bool placement_awaits_free_core(const struct dispatch *dispatch)
{
    size_t count = dispatch->queue.count;
    if (!count)
        return false;
    uint64_t usual_ms = dispatch->queue.items[(count - 1) / 2]->expected_ms;
    uint64_t longest_ms = dispatch->queue.items[count - 1]->expected_ms;
    if (longest_ms <= OUTLIER_FACTOR * usual_ms)
        return false;
    return longest_ms * dispatch_lent_cores(dispatch) > usual_ms * count;
}

bool placement_is_contested(const struct dispatch *dispatch, const struct dispatch_lease *lease,
                            uint64_t now)
{
    if (lease->job->is_speculative && (dispatch->queue.count || dispatch->speculative.count))
        return false;
    /* An open-ended task cannot be judged by its pace, and its streams can serve only one run. */
    return !lease->job->leases[1] &&
           (!lease->is_started ||
            (!lease->job->is_open_ended && straggler_should_race(dispatch, lease, now)));
}

/* What the other lenders could do instead of the one that asks. */
struct placement_rivals {
    size_t idle, idle_strong; /* cores that would start a task at once */
    bool any_strong;
};

static struct placement_rivals count_rivals(const struct dispatch *dispatch, uint64_t now,
                                            const struct dispatch_lender *asker)
{
    struct placement_rivals rivals = {0};
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        if (lender == asker || !placement_is_usable(lender, now) ||
            lender->barred_kinds & ~asker->barred_kinds)
            continue;
        size_t idle = lender->state == LENDER_ASLEEP || placement_has_promised(lender, now)
                          ? placement_idle_slots(lender)
                          : 0;
        rivals.idle += idle;
        rivals.idle_strong += is_weak(lender) || lender->cpu_differs ? 0 : idle;
        rivals.any_strong |= !is_weak(lender);
    }
    return rivals;
}

static struct job *pick(const struct job_queue *queue, const struct dispatch_lender *lender,
                        bool from_front)
{
    for (size_t i = 0; i < queue->count; i++) {
        struct job *job = queue->items[from_front ? i : queue->count - 1 - i];
        if (suits(job, lender))
            return job;
    }
    return NULL;
}

bool placement_has_work_for(const struct dispatch *dispatch, const struct dispatch_lender *lender)
{
    if (!dispatch->queue.count && !dispatch->speculative.count)
        return !lender->is_slow && !lender->is_own;
    return pick(&dispatch->queue, lender, true) || pick(&dispatch->speculative, lender, true);
}

/* A local core cannot race: taking a task ends its lease, so it must be all but hopeless. */
static struct job *find_stuck(const struct dispatch *dispatch, uint64_t now, bool spare_slot)
{
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++) {
            const struct dispatch_lease *lease = lender->leases.items[j];
            if (lease->job->is_speculative)
                continue;
            if (spare_slot && !lease->job->leases[1] && suits_local(dispatch, lease->job) &&
                straggler_is_starved(lease, now))
                return lease->job;
            uint64_t due_ms =
                MAX_OF(lease->job->expected_ms, MIN_OF(lease->cpu_ms, lease->job->most_ms));
            if (lease->is_started && !lease->job->is_open_ended &&
                now - lease->since > 20 * due_ms + STUCK_MS)
                return lease->job;
        }
    }
    return NULL;
}

/* The longest task that waits behind another or is straggling. A NULL thief is a local core,
 * which can take a task over but cannot race it. */
static struct dispatch_lease *find_rival(const struct dispatch *dispatch, uint64_t now,
                                         const struct dispatch_lender *thief)
{
    struct dispatch_lease *best = NULL;
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *holder = dispatch->lenders.items[i];
        for (size_t j = 0; holder != thief && j < holder->leases.count; j++) {
            struct dispatch_lease *lease = holder->leases.items[j];
            if ((!best || lease->job->expected_ms > best->job->expected_ms) &&
                (thief ? suits(lease->job, thief)
                       : !lease->is_started && suits_local(dispatch, lease->job)) &&
                placement_is_contested(dispatch, lease, now))
                best = lease;
        }
    }
    return best;
}

/* A long task must not wait for the end of the queue to be rescued. */
static bool outranks(const struct dispatch *dispatch, uint64_t now,
                     const struct dispatch_lease *rival, const struct job *queued)
{
    if (rival->lender->is_slow)
        return rival->job->expected_ms >= queued->expected_ms;
    return rival->job->expected_ms > 2 * (uint64_t)queued->expected_ms &&
           (double)(now - rival->since) > KEPT_WAITING_MS * dispatch->slowness;
}

static struct placement_choice choose_awaited(const struct dispatch *dispatch, uint64_t now,
                                              const struct dispatch_lender *lender, bool ahead,
                                              struct placement_rivals rivals)
{
    size_t count = dispatch->queue.count;
    if (lender->is_own ||
        (ahead && (count <= rivals.idle || placement_awaits_free_core(dispatch))) ||
        (is_weak(lender) && count && count <= rivals.idle_strong &&
         now < dispatch->lent_at + PLACEMENT_PROMISE_MS))
        return (struct placement_choice){0};
    /* Two pools: the long tasks are kept for PCs where nothing will slow them down. */
    bool wants_short = is_weak(lender) && rivals.any_strong;
    struct job *queued = pick(&dispatch->queue, lender, wants_short);
    struct dispatch_lease *rival = lender->is_slow || (queued ? wants_short : ahead)
                                       ? NULL
                                       : find_rival(dispatch, now, lender);
    /* One that waited here would block a real rescue. */
    if (rival && ahead && rival->is_started && !rival->lender->is_slow)
        rival = NULL;
    if (rival && (!queued || outranks(dispatch, now, rival, queued)))
        return (struct placement_choice){rival->job, rival};
    return (struct placement_choice){queued, NULL};
}

static struct placement_choice choose_speculative(const struct dispatch *dispatch, uint64_t now,
                                                  const struct dispatch_lender *lender, bool ahead,
                                                  struct placement_rivals rivals)
{
    if (pick(&dispatch->queue, lender, true) ||
        (ahead && dispatch->speculative.count <= rivals.idle) ||
        (lender->is_own && !placement_idle_slots(lender)))
        return (struct placement_choice){0};
    /* While there is speculative work no core falls idle, so a rescue cannot wait for one. */
    struct dispatch_lease *rival = ahead ? find_rival(dispatch, now, lender) : NULL;
    if (rival && rival->is_started)
        return (struct placement_choice){rival->job, rival};
    bool wants_urgent = !is_weak(lender) || !rivals.any_strong;
    return (struct placement_choice){pick(&dispatch->speculative, lender, wants_urgent), NULL};
}

struct placement_choice placement_for_lender(const struct dispatch *dispatch, uint64_t now,
                                             const struct dispatch_lender *lender, bool ahead)
{
    if (!placement_is_available(lender, now) || lender->leases.count >= 2 * (size_t)lender->slots ||
        (ahead && !placement_may_hold_ahead(lender)))
        return (struct placement_choice){0};
    struct placement_rivals rivals = count_rivals(dispatch, now, lender);
    struct job *urgent = dispatch->speculative.count ? dispatch->speculative.items[0] : NULL;
    if (urgent && urgent->is_urgent && !lender->is_own && !is_weak(lender) &&
        !(ahead && rivals.idle_strong) && suits(urgent, lender))
        return (struct placement_choice){urgent, NULL};
    struct placement_choice choice = choose_awaited(dispatch, now, lender, ahead, rivals);
    return choice.job ? choice : choose_speculative(dispatch, now, lender, ahead, rivals);
}

struct dispatch_lease *placement_to_preempt(const struct dispatch *dispatch, uint64_t now,
                                            bool is_started)
{
    struct dispatch_lease *youngest = NULL;
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++) {
            struct dispatch_lease *lease = lender->leases.items[j];
            if (lease->job->is_speculative && !lease->job->is_urgent &&
                lease->is_started == is_started && (!youngest || lease->since > youngest->since) &&
                placement_is_usable(lender, now) && pick(&dispatch->queue, lender, true))
                youngest = lease;
        }
    }
    return youngest;
}

/* A job in the queue, which is not empty, that no lender will take. */
static struct job *find_stranded(const struct dispatch *dispatch, uint64_t now,
                                 enum reason_code *reason)
{
    bool any_lends = false, any_usable = false, any_alike = false;
    uint32_t most_spare = 0;
    uint64_t barred = UINT64_MAX;
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        any_lends |= lender->slots && !lender->is_own;
        any_usable |= placement_is_worth_awaiting(lender, now);
        uint32_t spare = !placement_is_usable(lender, now) ? 0
                         : lender->spare_mb                ? lender->spare_mb
                                                           : UINT32_MAX;
        most_spare = MAX_OF(most_spare, spare);
        barred &= placement_is_usable(lender, now) ? lender->barred_kinds : UINT64_MAX;
        any_alike |= placement_is_usable(lender, now) && !lender->cpu_differs;
    }
    size_t count = dispatch->queue.count;
    *reason = !any_lends ? REASON_NO_PEER : REASON_PEERS_UNUSABLE;
    if (!any_usable)
        return dispatch->queue.items[count - 1];
    *reason = REASON_ARCHITECTURE;
    for (size_t i = count; barred && i--;)
        if (barred >> dispatch->queue.items[i]->kind & 1)
            return dispatch->queue.items[i];
    *reason = REASON_PROCESSOR;
    for (size_t i = count; !any_alike && dispatch->queued_for_same_cpu && i--;)
        if (dispatch->queue.items[i]->needs_same_cpu)
            return dispatch->queue.items[i];
    *reason = REASON_MEMORY;
    for (size_t i = count; most_spare < dispatch->largest_mb && i--;)
        if (dispatch->queue.items[i]->expected_mb > most_spare)
            return dispatch->queue.items[i];
    return NULL;
}

struct job *placement_for_local(const struct dispatch *dispatch, uint64_t now, bool spare_slot,
                                enum reason_code *reason)
{
    size_t count = dispatch->queue.count;
    struct job *stranded = count ? find_stranded(dispatch, now, reason) : NULL;
    if (stranded)
        return stranded;
    /* Short tasks gain least from a lender, and this core also serves the build. */
    *reason = REASON_FREE_CORE;
    for (size_t i = 0; spare_slot && i < count; i++)
        if (suits_local(dispatch, dispatch->queue.items[i]))
            return dispatch->queue.items[i];
    const struct dispatch_lease *victim = spare_slot ? find_rival(dispatch, now, NULL) : NULL;
    if (victim)
        return victim->job;
    *reason = REASON_PEERS_BUSY;
    if (count && dispatch->is_ignored)
        return dispatch->queue.items[0];
    *reason = REASON_PEER_SLOW;
    return find_stuck(dispatch, now, spare_slot);
}
