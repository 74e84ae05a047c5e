#include "sched/dispatch.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "sched/placement.h"
#include "sched/straggler.h"

/* Lenders that take nothing for this long are busy with other builds. */
#define PATIENCE_MS 10000
/* Running a build and dispatching its tasks takes about this fraction of their time. */
#define LENT_CORES_PER_OWN_CORE 16
#define LENT_CORES_IN_OVERLOAD 4
#define CONNECTING_MS 2000
/* A swamped origin that shook hands with a whole cluster at once would finish with none in time. */
#define MOST_CONNECTING 4
#define LONGEST_BACKOFF_MS 64000
/* Stopping a task costs its sandbox too, and in a busy cluster a core is soon free without that. */
#define PREEMPTION_MS 500
#define OVERLOAD_DELAY_MS 100
#define OVERLOAD_MEMORY_MS 3000

void dispatch_start(struct dispatch *dispatch, const struct dispatch_callbacks *callbacks)
{
    *dispatch = (struct dispatch){.callbacks = *callbacks, .round = 1, .slowness = 1};
}

void dispatch_finish(struct dispatch *dispatch)
{
    assert(!dispatch->queue.count && !dispatch->lenders.count && !dispatch->lease_count);
    free(dispatch->queue.items);
    free(dispatch->speculative.items);
    free(dispatch->lenders.items);
}

/* The first place in the queue for a job of this length. */
static size_t place_for(const struct dispatch *dispatch, uint32_t expected_ms)
{
    size_t low = 0, high = dispatch->queue.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (dispatch->queue.items[middle]->expected_ms < expected_ms)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void enqueue(struct dispatch *dispatch, struct job *job)
{
    struct job_queue *queue = job->is_speculative ? &dispatch->speculative : &dispatch->queue;
    /* A speculative job gets here when it is taken back, so it is older than those that wait. */
    size_t at = job->is_speculative ? 0 : place_for(dispatch, job->expected_ms);
    VEC_PUSH(*queue, job);
    memmove(queue->items + at + 1, queue->items + at,
            (queue->count - 1 - at) * sizeof(struct job *));
    queue->items[at] = job;
    dispatch->queued_for_same_cpu += job->needs_same_cpu && !job->is_speculative;
    dispatch->round++;
}

static void dequeue(struct dispatch *dispatch, const struct job *job)
{
    struct job_queue *queue = job->is_speculative ? &dispatch->speculative : &dispatch->queue;
    size_t at = job->is_speculative ? 0 : place_for(dispatch, job->expected_ms);
    while (queue->items[at] != job)
        at++;
    memmove(queue->items + at, queue->items + at + 1, (--queue->count - at) * sizeof(struct job *));
    dispatch->queued_for_same_cpu -= job->needs_same_cpu && !job->is_speculative;
}

struct job *dispatch_add_job(struct dispatch *dispatch, uint64_t now, void *owner,
                             uint32_t expected_ms, bool needs_same_cpu)
{
    struct job *job = mem_new(sizeof *job);
    *job = (struct job){.owner = owner,
                        .expected_ms = expected_ms,
                        .most_ms = expected_ms,
                        .needs_same_cpu = needs_same_cpu};
    if (!dispatch->queue.count) {
        dispatch->is_ignored &= now - dispatch->ignored_at <= PATIENCE_MS;
        dispatch->lent_at = now;
        dispatch->preempts_at = now + PREEMPTION_MS;
    }
    enqueue(dispatch, job);
    return job;
}

struct job *dispatch_add_speculative_job(struct dispatch *dispatch, void *owner,
                                         uint32_t expected_ms, bool needs_same_cpu)
{
    struct job *job = mem_new(sizeof *job);
    *job = (struct job){.owner = owner,
                        .expected_ms = expected_ms,
                        .most_ms = expected_ms,
                        .needs_same_cpu = needs_same_cpu,
                        .is_speculative = true};
    VEC_PUSH(dispatch->speculative, job);
    dispatch->round++;
    return job;
}

void dispatch_make_urgent(struct dispatch *dispatch, struct job *job)
{
    struct job **items = dispatch->speculative.items;
    size_t at = 0;
    while (items[at]->is_urgent)
        at++;
    dequeue(dispatch, job);
    memmove(items + at + 1, items + at,
            (dispatch->speculative.count++ - at) * sizeof(struct job *));
    items[at] = job;
    job->is_urgent = true;
}

void dispatch_promote(struct job *job)
{
    assert(job->leases[0]);
    job->is_speculative = job->is_urgent = false;
    job->reruns = 0;
}

void dispatch_expect_memory(struct dispatch *dispatch, struct job *job, uint32_t mb)
{
    job->expected_mb = mb;
    dispatch->largest_mb = MAX_OF(dispatch->largest_mb, mb);
}

/* Leaves the job neither queued nor leased, unless it has another lease. */
static void release(struct dispatch *dispatch, struct dispatch_lease *lease)
{
    struct job *job = lease->job;
    struct dispatch_lender *lender = lease->lender;
    if (job->leases[0] == lease)
        job->leases[0] = job->leases[1];
    job->leases[1] = NULL;
    for (size_t i = lender->leases.count; i--;)
        if (lender->leases.items[i] == lease)
            VEC_SWAP_REMOVE(lender->leases, i);
    dispatch->lease_count--;
    free(lease);
}

static void cancel(struct dispatch *dispatch, struct dispatch_lease *lease)
{
    dispatch->callbacks.cancel(lease->lender->owner, lease->id);
    release(dispatch, lease);
}

void dispatch_remove_job(struct dispatch *dispatch, struct job *job)
{
    struct dispatch_lease *first = job->leases[0], *second = job->leases[1];
    if (second)
        cancel(dispatch, second);
    if (first)
        cancel(dispatch, first);
    else
        dequeue(dispatch, job);
    free(job);
}

static void take_back(struct dispatch *dispatch, struct dispatch_lease *lease)
{
    struct job *job = lease->job;
    release(dispatch, lease);
    if (!job->leases[0])
        enqueue(dispatch, job);
}

static void back_off(struct dispatch_lender *lender, uint64_t now)
{
    uint64_t pause_ms = (uint64_t)1000 << MIN_OF(lender->failures, 16);
    lender->failures++;
    lender->backoff_until = now + MIN_OF(pause_ms, LONGEST_BACKOFF_MS);
}

struct dispatch_lender *dispatch_add_lender(struct dispatch *dispatch, void *owner)
{
    struct dispatch_lender *lender = mem_new(sizeof *lender);
    lender->owner = owner;
    VEC_PUSH(dispatch->lenders, lender);
    return lender;
}

void dispatch_disconnect(struct dispatch *dispatch, uint64_t now, struct dispatch_lender *lender,
                         bool has_failed)
{
    for (size_t i = lender->leases.count; i--;)
        take_back(dispatch, lender->leases.items[i]);
    lender->state = LENDER_ASLEEP;
    lender->is_connected = lender->is_warm = false;
    if (has_failed)
        back_off(lender, now);
}

void dispatch_remove_lender(struct dispatch *dispatch, struct dispatch_lender *lender)
{
    dispatch_disconnect(dispatch, 0, lender, false);
    for (size_t i = dispatch->lenders.count; i--;)
        if (dispatch->lenders.items[i] == lender)
            VEC_SWAP_REMOVE(dispatch->lenders, i);
    free(lender->leases.items);
    free(lender);
}

struct dispatch_lease *dispatch_steal(struct dispatch *dispatch, uint64_t now,
                                      struct dispatch_lender *lender, bool ahead)
{
    lender->is_connected = true;
    dispatch->is_ignored &= dispatch->queue.count > 0;
    struct placement_choice choice = placement_for_lender(dispatch, now, lender, ahead);
    struct job *job = choice.job;
    if (!job) {
        lender->state = ahead ? LENDER_DOZING : LENDER_ASLEEP;
        lender->refused_in = dispatch->round;
        return NULL;
    }
    if (!choice.rival)
        dequeue(dispatch, job);
    else if (!choice.rival->is_started)
        cancel(dispatch, choice.rival);
    struct dispatch_lease *lease = mem_new(sizeof *lease);
    *lease = (struct dispatch_lease){.id = ++dispatch->lease_ids,
                                     .job = job,
                                     .lender = lender,
                                     .is_started = !ahead,
                                     .since = now,
                                     .measured_at = now};
    job->leases[job->leases[0] ? 1 : 0] = lease;
    VEC_PUSH(lender->leases, lease);
    dispatch->lease_count++;
    if (!lender->is_own) {
        dispatch->is_ignored = false;
        dispatch->lent_at = now;
    }
    return lease;
}

struct dispatch_lease *dispatch_find_lease(const struct dispatch_lender *lender, uint64_t id)
{
    for (size_t i = 0; i < lender->leases.count; i++)
        if (lender->leases.items[i]->id == id)
            return lender->leases.items[i];
    return NULL;
}

void dispatch_lease_started(struct dispatch_lease *lease, uint64_t now)
{
    lease->is_started = true;
    lease->since = lease->measured_at = now;
}

void dispatch_lease_progress(struct dispatch_lease *lease, uint64_t now, uint32_t cpu_ms)
{
    straggler_measure(lease, now, cpu_ms);
}

bool dispatch_end_lease(struct dispatch *dispatch, uint64_t now, struct dispatch_lease *lease,
                        enum lease_ending ending)
{
    struct job *job = lease->job;
    lease->lender->is_warm |= ending == LEASE_FINISHED;
    if (ending == LEASE_FINISHED)
        lease->lender->failures = 0;
    if (ending == LEASE_FAILED)
        back_off(lease->lender, now);
    job->reruns += ending == LEASE_STALE || ending == LEASE_FAILED;
    dispatch->lent_at = now;
    take_back(dispatch, lease);
    return job->reruns <= DISPATCH_MOST_RERUNS;
}

struct job *dispatch_pick_for_local(struct dispatch *dispatch, uint64_t now, bool spare_slot,
                                    enum reason_code *reason)
{
    dispatch->is_ignored |=
        dispatch->queue.count && !dispatch->lease_count && now - dispatch->lent_at > PATIENCE_MS;
    if (dispatch->is_ignored && dispatch->queue.count)
        dispatch->ignored_at = now;
    return placement_for_local(dispatch, now, spare_slot, reason);
}

/* A lender's first task is all questions, and an idle one waits for the build's next. */
static bool waits_on_origin(const struct dispatch_lender *lender, uint64_t now)
{
    if (lender->leases.count)
        return !lender->is_warm && !straggler_is_starved(lender->leases.items[0], now);
    if (lender->state == LENDER_AWAKE)
        return !lender->is_warm && now < lender->woken_at + CONNECTING_MS;
    return lender->state == LENDER_ASLEEP && !lender->is_in_use;
}

void dispatch_note_delay(struct dispatch *dispatch, uint64_t now, uint64_t delay_ms)
{
    if (delay_ms > OVERLOAD_DELAY_MS)
        dispatch->overloaded_until = now + OVERLOAD_MEMORY_MS;
}

uint32_t dispatch_own_cores_needed(const struct dispatch *dispatch, uint64_t now)
{
    size_t cores = 0;
    bool is_awaited = false;
    /* A lone compile is quickest locally. */
    if (dispatch->is_ignored || (!dispatch->lease_count && dispatch->queue.count < 2))
        return 0;
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        if (!placement_is_worth_awaiting(lender, now) || lender->is_slow ||
            (lender->barred_kinds && !placement_has_work_for(dispatch, lender)) ||
            (lender->cpu_differs && dispatch->queued_for_same_cpu))
            continue;
        cores += lender->slots;
        is_awaited |= waits_on_origin(lender, now);
    }
    /* A small mesh keeps nobody waiting for long, and needs every core. */
    size_t lent_per_own =
        now < dispatch->overloaded_until ? LENT_CORES_IN_OVERLOAD : LENT_CORES_PER_OWN_CORE;
    return (uint32_t)MAX_OF(cores / lent_per_own, is_awaited);
}

uint32_t dispatch_lent_cores(const struct dispatch *dispatch)
{
    uint32_t cores = 0;
    for (size_t i = 0; i < dispatch->lenders.count; i++)
        cores += dispatch->lenders.items[i]->is_own ? 0 : dispatch->lenders.items[i]->slots;
    return cores;
}

static bool is_connecting(const struct dispatch_lender *lender, uint64_t now)
{
    return lender->state == LENDER_AWAKE && !lender->is_connected &&
           now < lender->woken_at + CONNECTING_MS;
}

/* Returns false, having done nothing, if it is not its turn to connect. */
static bool wake(struct dispatch *dispatch, uint64_t now, struct dispatch_lender *lender,
                 size_t *connecting)
{
    if (!lender->is_connected && (*connecting)++ >= MOST_CONNECTING)
        return false;
    lender->state = LENDER_AWAKE;
    lender->woken_at = now;
    dispatch->callbacks.wake(lender->owner);
    return true;
}

static bool may_wake(const struct dispatch *dispatch, uint64_t now,
                     const struct dispatch_lender *lender)
{
    return lender->state != LENDER_AWAKE && lender->refused_in != dispatch->round &&
           placement_is_available(lender, now);
}

static size_t count_work(const struct dispatch *dispatch, uint64_t now)
{
    size_t queued = dispatch->queue.count + dispatch->speculative.count, work = queued;
    for (size_t i = 0; !queued && i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++)
            work += placement_is_contested(dispatch, lender->leases.items[j], now);
    }
    return work;
}

static void revoke(struct dispatch *dispatch, struct dispatch_lease *lease)
{
    dispatch->callbacks.cancel(lease->lender->owner, lease->id);
    take_back(dispatch, lease);
}

static void preempt(struct dispatch *dispatch, uint64_t now)
{
    struct dispatch_lease *lease;
    while ((lease = placement_to_preempt(dispatch, now, false)))
        revoke(dispatch, lease);
    if (now < dispatch->preempts_at)
        return;
    dispatch->preempts_at = now + PREEMPTION_MS;
    for (size_t i = 0;
         i < dispatch->queue.count && (lease = placement_to_preempt(dispatch, now, true)); i++)
        revoke(dispatch, lease);
}

void dispatch_wake(struct dispatch *dispatch, uint64_t now)
{
    if (dispatch->queue.count)
        preempt(dispatch, now);
    size_t work = count_work(dispatch, now), promised = 0, connecting = 0;
    for (size_t i = 0; work && i < dispatch->lenders.count; i++) {
        const struct dispatch_lender *lender = dispatch->lenders.items[i];
        promised += placement_has_promised(lender, now) ? placement_idle_slots(lender) : 0;
        connecting += is_connecting(lender, now);
    }
    for (int weak = 0; weak < 2; weak++)
        for (size_t i = 0; promised < work && i < dispatch->lenders.count; i++) {
            struct dispatch_lender *lender = dispatch->lenders.items[i];
            if ((lender->is_in_use || lender->is_slow) == weak && placement_idle_slots(lender) &&
                may_wake(dispatch, now, lender) && placement_has_work_for(dispatch, lender) &&
                wake(dispatch, now, lender, &connecting))
                promised += placement_idle_slots(lender);
        }
    if (placement_awaits_free_core(dispatch))
        return;
    /* What is left over is for lenders to hold ahead. */
    size_t queued = dispatch->queue.count + dispatch->speculative.count;
    for (size_t i = 0; promised < queued && i < dispatch->lenders.count; i++) {
        struct dispatch_lender *lender = dispatch->lenders.items[i];
        promised += may_wake(dispatch, now, lender) && placement_may_hold_ahead(lender) &&
                    placement_has_work_for(dispatch, lender) &&
                    wake(dispatch, now, lender, &connecting);
    }
}

void dispatch_tick(struct dispatch *dispatch)
{
    dispatch->round++;
    straggler_review(dispatch);
}
