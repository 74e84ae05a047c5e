#include "sched/dispatch.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* A lender that was woken is counted on for this long; then others are woken too. */
#define PROMISE_MS 200
/* Lenders that take nothing for this long are busy with other builds. */
#define PATIENCE_MS 10000
#define PACE_MEMORY_MS 8000.0
#define STUCK_MS 60000
#define LONGEST_SHUN_MS 64000

void dispatch_start(struct dispatch *dispatch, const struct dispatch_callbacks *callbacks)
{
    *dispatch = (struct dispatch){.callbacks = *callbacks, .round = 1};
}

void dispatch_finish(struct dispatch *dispatch)
{
    assert(!dispatch->queue.count && !dispatch->lenders.count && !dispatch->lease_count);
    free(dispatch->queue.items);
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
    size_t at = place_for(dispatch, job->expected_ms);
    VEC_PUSH(dispatch->queue, job);
    struct job **items = dispatch->queue.items;
    memmove(items + at + 1, items + at, (dispatch->queue.count - 1 - at) * sizeof(struct job *));
    items[at] = job;
    dispatch->queued_for_same_cpu += job->needs_same_cpu;
    dispatch->round++;
}

static void dequeue(struct dispatch *dispatch, const struct job *job)
{
    struct job **items = dispatch->queue.items;
    size_t at = place_for(dispatch, job->expected_ms);
    while (items[at] != job)
        at++;
    memmove(items + at, items + at + 1, (--dispatch->queue.count - at) * sizeof(struct job *));
    dispatch->queued_for_same_cpu -= job->needs_same_cpu;
}

struct job *dispatch_add_job(struct dispatch *dispatch, uint64_t now, void *owner,
                             uint32_t expected_ms, bool needs_same_cpu)
{
    struct job *job = mem_new(sizeof *job);
    *job =
        (struct job){.owner = owner, .expected_ms = expected_ms, .needs_same_cpu = needs_same_cpu};
    if (!dispatch->queue.count)
        dispatch->lent_at = now;
    enqueue(dispatch, job);
    return job;
}

void dispatch_expect_memory(struct dispatch *dispatch, struct job *job, uint32_t mb)
{
    job->expected_mb = mb;
    dispatch->largest_mb = MAX_OF(dispatch->largest_mb, mb);
}

/* Leaves the job neither queued nor leased, unless it has another lease. */
static void release(struct dispatch *dispatch, struct lease *lease)
{
    struct job *job = lease->job;
    struct lender *lender = lease->lender;
    if (job->leases[0] == lease)
        job->leases[0] = job->leases[1];
    job->leases[1] = NULL;
    for (size_t i = lender->leases.count; i--;)
        if (lender->leases.items[i] == lease)
            VEC_SWAP_REMOVE(lender->leases, i);
    dispatch->lease_count--;
    free(lease);
}

static void cancel(struct dispatch *dispatch, struct lease *lease)
{
    dispatch->callbacks.cancel(lease->lender->owner, lease->id);
    release(dispatch, lease);
}

void dispatch_remove_job(struct dispatch *dispatch, struct job *job)
{
    struct lease *first = job->leases[0], *second = job->leases[1];
    if (second)
        cancel(dispatch, second);
    if (first)
        cancel(dispatch, first);
    else
        dequeue(dispatch, job);
    free(job);
}

static void take_back(struct dispatch *dispatch, struct lease *lease)
{
    struct job *job = lease->job;
    release(dispatch, lease);
    if (!job->leases[0])
        enqueue(dispatch, job);
}

static void shun(struct lender *lender, uint64_t now)
{
    uint64_t pause_ms = (uint64_t)1000 << MIN_OF(lender->failures, 16);
    lender->failures++;
    lender->shunned_until = now + MIN_OF(pause_ms, LONGEST_SHUN_MS);
}

struct lender *dispatch_add_lender(struct dispatch *dispatch, void *owner)
{
    struct lender *lender = mem_new(sizeof *lender);
    lender->owner = owner;
    VEC_PUSH(dispatch->lenders, lender);
    return lender;
}

void dispatch_disconnect(struct dispatch *dispatch, uint64_t now, struct lender *lender,
                         bool has_failed)
{
    for (size_t i = lender->leases.count; i--;)
        take_back(dispatch, lender->leases.items[i]);
    lender->mood = LENDER_ASLEEP;
    if (has_failed)
        shun(lender, now);
}

void dispatch_remove_lender(struct dispatch *dispatch, struct lender *lender)
{
    dispatch_disconnect(dispatch, 0, lender, false);
    for (size_t i = dispatch->lenders.count; i--;)
        if (dispatch->lenders.items[i] == lender)
            VEC_SWAP_REMOVE(dispatch->lenders, i);
    free(lender->leases.items);
    free(lender);
}

static bool is_usable(const struct lender *lender, uint64_t now)
{
    return lender->slots && now >= lender->shunned_until;
}

static bool suits(const struct job *job, const struct lender *lender)
{
    return !(job->needs_same_cpu && lender->cpu_differs) &&
           (!lender->room_mb || job->expected_mb <= lender->room_mb);
}

static size_t idle_slots(const struct lender *lender)
{
    return lender->slots - MIN_OF(lender->slots, lender->leases.count);
}

static bool has_promised(const struct lender *lender, uint64_t now)
{
    return lender->mood == LENDER_AWAKE && now < lender->woken_at + PROMISE_MS;
}

/* What the other lenders could do instead of the one that asks. */
struct rivals {
    size_t idle, idle_unattended; /* cores that would start a task at once */
    bool any_unattended;
};

static struct rivals count_rivals(const struct dispatch *dispatch, uint64_t now,
                                  const struct lender *asker)
{
    struct rivals rivals = {0};
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct lender *lender = dispatch->lenders.items[i];
        if (lender == asker || !is_usable(lender, now))
            continue;
        size_t idle =
            lender->mood == LENDER_ASLEEP || has_promised(lender, now) ? idle_slots(lender) : 0;
        rivals.idle += idle;
        rivals.idle_unattended += lender->is_in_use || lender->cpu_differs ? 0 : idle;
        rivals.any_unattended |= !lender->is_in_use;
    }
    return rivals;
}

static struct job *pick(const struct dispatch *dispatch, const struct lender *lender,
                        bool wants_short)
{
    for (size_t i = 0, count = dispatch->queue.count; i < count; i++) {
        struct job *job = dispatch->queue.items[wants_short ? i : count - 1 - i];
        if (suits(job, lender))
            return job;
    }
    return NULL;
}

static bool is_straggling(const struct lease *lease, uint64_t now)
{
    return now - lease->since > 4 * (uint64_t)lease->job->expected_ms + 3000;
}

/* A core at home cannot race: taking a task ends its lease, so it must be all but hopeless. */
static struct job *find_stuck(const struct dispatch *dispatch, uint64_t now)
{
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct lender *lender = dispatch->lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++) {
            const struct lease *lease = lender->leases.items[j];
            if (lease->is_started &&
                now - lease->since > 20 * (uint64_t)lease->job->expected_ms + STUCK_MS)
                return lease->job;
        }
    }
    return NULL;
}

/* With the queue empty, an idle core takes over the longest task that is waiting behind another;
 * failing that, a lender's races one that is overdue. A NULL thief is a core at home. */
static struct lease *find_victim(const struct dispatch *dispatch, uint64_t now,
                                 const struct lender *thief)
{
    struct lease *best = NULL;
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct lender *holder = dispatch->lenders.items[i];
        for (size_t j = 0; holder != thief && j < holder->leases.count; j++) {
            struct lease *lease = holder->leases.items[j];
            if (lease->job->leases[1] || (thief && !suits(lease->job, thief)) ||
                (lease->is_started && !(thief && is_straggling(lease, now))))
                continue;
            if (!best || (lease->is_started != best->is_started
                              ? best->is_started
                              : lease->job->expected_ms > best->job->expected_ms))
                best = lease;
        }
    }
    return best;
}

static struct job *choose(struct dispatch *dispatch, uint64_t now, struct lender *lender,
                          bool ahead)
{
    struct rivals rivals = count_rivals(dispatch, now, lender);
    size_t count = dispatch->queue.count;
    if (!is_usable(lender, now) || lender->leases.count >= 2 * (size_t)lender->slots ||
        (ahead && count <= rivals.idle) ||
        (lender->is_in_use && count && count <= rivals.idle_unattended &&
         now < dispatch->lent_at + PROMISE_MS))
        return NULL;
    /* Two pools: the long tasks are kept for PCs where nobody will slow them down. */
    struct job *job = pick(dispatch, lender, lender->is_in_use && rivals.any_unattended);
    if (job) {
        dequeue(dispatch, job);
        return job;
    }
    struct lease *victim = ahead ? NULL : find_victim(dispatch, now, lender);
    job = victim ? victim->job : NULL;
    if (victim && !victim->is_started)
        cancel(dispatch, victim);
    return job;
}

struct lease *dispatch_steal(struct dispatch *dispatch, uint64_t now, struct lender *lender,
                             bool ahead)
{
    struct job *job = choose(dispatch, now, lender, ahead);

    if (!job) {
        lender->mood = ahead ? LENDER_DOZING : LENDER_ASLEEP;
        lender->refused_in = dispatch->round;
        return NULL;
    }
    struct lease *lease = mem_new(sizeof *lease);
    *lease = (struct lease){.id = ++dispatch->lease_ids,
                            .job = job,
                            .lender = lender,
                            .is_started = !ahead,
                            .since = now,
                            .measured_at = now};
    job->leases[job->leases[0] ? 1 : 0] = lease;
    VEC_PUSH(lender->leases, lease);
    dispatch->lease_count++;
    dispatch->is_ignored = false;
    dispatch->lent_at = now;
    return lease;
}

struct lease *dispatch_find_lease(const struct lender *lender, uint64_t id)
{
    for (size_t i = 0; i < lender->leases.count; i++)
        if (lender->leases.items[i]->id == id)
            return lender->leases.items[i];
    return NULL;
}

void dispatch_lease_started(struct lease *lease, uint64_t now)
{
    lease->is_started = true;
    lease->since = lease->measured_at = now;
}

void dispatch_lease_progress(struct lease *lease, uint64_t now, uint32_t cpu_ms)
{
    struct lender *lender = lease->lender;
    double wall_ms = (double)(now - lease->measured_at);
    double kept = PACE_MEMORY_MS / (PACE_MEMORY_MS + wall_ms);
    lender->wall_ms = lender->wall_ms * kept + wall_ms;
    lender->cpu_ms = lender->cpu_ms * kept + (cpu_ms - MIN_OF(cpu_ms, lease->cpu_ms));
    lease->measured_at = now;
    lease->cpu_ms = MAX_OF(cpu_ms, lease->cpu_ms);
}

bool dispatch_end_lease(struct dispatch *dispatch, uint64_t now, struct lease *lease,
                        enum lease_ending ending)
{
    struct job *job = lease->job;
    if (ending == LEASE_FINISHED)
        lease->lender->failures = 0;
    if (ending == LEASE_FAILED)
        shun(lease->lender, now);
    job->reruns += ending == LEASE_STALE || ending == LEASE_FAILED;
    dispatch->lent_at = now;
    take_back(dispatch, lease);
    return job->reruns <= DISPATCH_MOST_RERUNS;
}

struct job *dispatch_pick_for_home(struct dispatch *dispatch, uint64_t now, bool spare_slot,
                                   const char **reason)
{
    bool any_lends = false, any_usable = false, any_alike = false;
    uint32_t most_room = 0;
    for (size_t i = 0; i < dispatch->lenders.count; i++) {
        const struct lender *lender = dispatch->lenders.items[i];
        any_lends |= lender->slots > 0;
        any_usable |= is_usable(lender, now);
        uint32_t room = !is_usable(lender, now) ? 0
                        : lender->room_mb       ? lender->room_mb
                                                : UINT32_MAX;
        most_room = MAX_OF(most_room, room);
        any_alike |= is_usable(lender, now) && !lender->cpu_differs;
    }
    size_t count = dispatch->queue.count;
    *reason = !any_lends ? "no peer is lending" : "no peer could run it";
    if (count && !any_usable)
        return dispatch->queue.items[count - 1];
    *reason = "no peer has this PC's processor, which -march=native names";
    for (size_t i = count; !any_alike && dispatch->queued_for_same_cpu && i--;)
        if (dispatch->queue.items[i]->needs_same_cpu)
            return dispatch->queue.items[i];
    *reason = "no peer has the memory for it";
    for (size_t i = count; most_room < dispatch->largest_mb && i--;)
        if (dispatch->queue.items[i]->expected_mb > most_room)
            return dispatch->queue.items[i];
    /* Short tasks gain least from travelling, and this core also serves the build. */
    *reason = "a core here was free";
    if (spare_slot && count)
        return dispatch->queue.items[0];
    const struct lease *victim = spare_slot ? find_victim(dispatch, now, NULL) : NULL;
    if (victim)
        return victim->job;
    *reason = "every peer is busy";
    dispatch->is_ignored |=
        count && !dispatch->lease_count && now - dispatch->lent_at > PATIENCE_MS;
    if (count && dispatch->is_ignored)
        return dispatch->queue.items[0];
    *reason = "a peer took too long over it";
    return find_stuck(dispatch, now);
}

static void wake(struct dispatch *dispatch, uint64_t now, struct lender *lender)
{
    lender->mood = LENDER_AWAKE;
    lender->woken_at = now;
    dispatch->callbacks.wake(lender->owner);
}

static bool may_wake(const struct dispatch *dispatch, uint64_t now, const struct lender *lender)
{
    return lender->mood != LENDER_AWAKE && lender->refused_in != dispatch->round &&
           is_usable(lender, now);
}

static size_t count_work(const struct dispatch *dispatch, uint64_t now)
{
    size_t work = dispatch->queue.count;
    for (size_t i = 0; !dispatch->queue.count && i < dispatch->lenders.count; i++) {
        const struct lender *lender = dispatch->lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++) {
            const struct lease *lease = lender->leases.items[j];
            work += !lease->job->leases[1] && (!lease->is_started || is_straggling(lease, now));
        }
    }
    return work;
}

void dispatch_wake(struct dispatch *dispatch, uint64_t now)
{
    size_t work = count_work(dispatch, now), promised = 0;
    for (size_t i = 0; work && i < dispatch->lenders.count; i++)
        if (has_promised(dispatch->lenders.items[i], now))
            promised += idle_slots(dispatch->lenders.items[i]);
    for (int in_use = 0; in_use < 2; in_use++)
        for (size_t i = 0; promised < work && i < dispatch->lenders.count; i++) {
            struct lender *lender = dispatch->lenders.items[i];
            if (lender->is_in_use == in_use && idle_slots(lender) &&
                may_wake(dispatch, now, lender)) {
                wake(dispatch, now, lender);
                promised += idle_slots(lender);
            }
        }
    /* What is left over is for lenders to hold ahead. */
    for (size_t i = 0; promised < dispatch->queue.count && i < dispatch->lenders.count; i++) {
        struct lender *lender = dispatch->lenders.items[i];
        if (may_wake(dispatch, now, lender)) {
            wake(dispatch, now, lender);
            promised++;
        }
    }
}

void dispatch_tick(struct dispatch *dispatch)
{
    dispatch->round++;
}
