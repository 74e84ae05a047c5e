#include "node/origin/local_exec.h"

#include <stdlib.h>

#include "node/io/exit_watch.h"
#include "node/host/usage.h"
#include "node/origin/arch_match.h"
#include "node/origin/local_memory.h"
#include "node/origin/lender_conn.h"
#include "node/origin/request.h"
#include "node/origin/stall.h"
#include "sched/memory.h"

#define REVIEW_MS 500
/* A command that sleeps for this long is blocked. Where one is, as when a build's output goes to a
 * pager, there may be many more to get past. */
#define BLOCKED_MS 5000
#define ALSO_BLOCKED_MS 500
/* A command may be waiting for one that is queued, through a pipe or a lock. */
#define STALL_MS 12000
/* One that has stayed this small for so long is polling, not compiling. */
#define SMALL_MB 32
/* For the node, the build tool and the wrappers that wait. */
#define RESERVE_MB 32
/* How long busy lenders are awaited for a job that this PC is unlikely to hold. */
#define OVERSIZE_PATIENCE_MS 60000

/* A command that was started at home, and has not ended. */
struct occupant {
    TAILQ_ENTRY(occupant) link;
    struct origin *origin;
    struct exit_watch *watch;
    pid_t pid;
    char *link_name; /* the name under which its duration is remembered, or NULL */
    uint64_t since;
    uint32_t most_mb, taken_mb, peak_mb;
    struct progress progress;
    bool is_blocked; /* until it moves again, it holds no core and is promised no memory */
    bool is_overdue; /* it gave up its core for good, to end a stall */
};

static bool holds_core(const struct occupant *occupant)
{
    return !occupant->is_blocked && !occupant->is_overdue;
}

static uint64_t ms_since(const struct origin *origin, uint64_t then)
{
    return uv_now(origin->loop) - then;
}

static bool may_grow(const struct occupant *occupant)
{
    bool is_poller =
        occupant->peak_mb <= SMALL_MB && ms_since(occupant->origin, occupant->since) > STALL_MS;
    return !occupant->is_blocked && !is_poller;
}

static void vacate(struct occupant *occupant)
{
    struct origin *origin = occupant->origin;
    if (occupant->watch)
        exit_watch_cancel(occupant->watch);
    TAILQ_REMOVE(&origin->occupants, occupant, link);
    origin->at_home -= holds_core(occupant);
    origin->home_moved_at = uv_now(origin->loop);
    headroom_expire(origin->headroom);
    free(occupant->link_name);
    free(occupant);
}

static void on_command_ended(void *context)
{
    struct occupant *occupant = context;
    struct origin *origin = occupant->origin;
    occupant->watch = NULL;
    if (occupant->link_name)
        estimates_learn_duration(&origin->estimates, occupant->link_name,
                                 ms_since(origin, occupant->since));
    vacate(occupant);
    origin_advance(origin);
}

static uint32_t most_mb(const struct request *request)
{
    return request->job ? request->job->most_mb
                        : estimates_most_mb(&request->origin->estimates, &request->plan);
}

static void occupy(struct origin *origin, const struct request *request)
{
    pid_t pid = request->pid;
    struct occupant *occupant = mem_new(sizeof *occupant);
    occupant->origin = origin;
    occupant->pid = pid;
    occupant->since = occupant->progress.at = uv_now(origin->loop);
    occupant->most_mb = most_mb(request);
    if (request->plan.product == PRODUCT_LINK)
        occupant->link_name = mem_copy_text(plan_name(&request->plan));
    occupant->watch = exit_watch_start(origin->loop, pid, on_command_ended, occupant);
    TAILQ_INSERT_TAIL(&origin->occupants, occupant, link);
    origin->at_home++;
    origin->home_moved_at = uv_now(origin->loop);
    if (!occupant->watch)
        vacate(occupant);
}

uint32_t home_spare_mb(const struct origin *origin)
{
    struct memory memory = {headroom_mb(origin->headroom, uv_now(origin->loop)), RESERVE_MB, 0};
    const struct occupant *occupant;
    TAILQ_FOREACH (occupant, &origin->occupants, link)
        if (may_grow(occupant))
            memory.promised_mb += memory_yet_to_take(occupant->most_mb, occupant->taken_mb);
    return memory_room(&memory);
}

/* A blocked command may never end, so its memory is awaited only for a while. */
static bool is_worth_awaiting(const struct occupant *occupant)
{
    return may_grow(occupant) || (occupant->taken_mb > SMALL_MB &&
                                  ms_since(occupant->origin, occupant->progress.at) <= STALL_MS);
}

/* A command that may not fit runs alone, as in a serial build. */
static bool has_memory_for(const struct origin *origin, const struct request *request)
{
    const struct occupant *occupant;
    TAILQ_FOREACH (occupant, &origin->occupants, link)
        if (is_worth_awaiting(occupant))
            return most_mb(request) <= home_spare_mb(origin);
    return true;
}

static bool lacks_only_trust(const struct origin *origin, enum reason_code reason)
{
    bool any_untrusted = false;
    if (reason != REASON_NO_PEER && reason != REASON_FREE_CORE)
        return false;
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct loan *loan = origin->dispatch.lenders.items[i]->owner;
        if (loan->lender->slots && !loan->lender->is_own)
            return false;
        any_untrusted |= loan->member.vitals.slots && !loan_is_trusted(loan);
    }
    return any_untrusted;
}

static struct request *next_for_home(struct origin *origin)
{
    struct dispatch *dispatch = &origin->dispatch;
    struct request *request = TAILQ_FIRST(&origin->home_queue);
    if (request)
        return has_memory_for(origin, request) ? request : NULL;
    if (!dispatch->queue.count && !dispatch->lease_count)
        return NULL;
    enum reason_code reason;
    uint64_t now = uv_now(origin->loop);
    uint32_t taken = origin->at_home + dispatch_own_cores_needed(dispatch, now);
    bool has_spare_slot = taken < origin->options.slots;
    dispatch->home_room_mb = has_spare_slot ? home_spare_mb(origin) : 0;
    struct job *job = dispatch_pick_for_home(dispatch, now, has_spare_slot, &reason);
    if (!job)
        return NULL;
    request = job->owner;
    bool awaits_lenders = reason == REASON_PEERS_BUSY &&
                          now - dispatch->lent_at < OVERSIZE_PATIENCE_MS &&
                          job->expected_mb > headroom_mb(origin->headroom, now);
    if (!request->errand.is_pinned && (awaits_lenders || !has_memory_for(origin, request)))
        return NULL;
    if (reason == REASON_ARCHITECTURE)
        request->reason = abroad_explain(request);
    /* If a peer has failed it already, that is the better explanation. */
    if (request->reason.code == REASON_NONE)
        request->reason = reason_of(lacks_only_trust(origin, reason) ? REASON_UNACCEPTED : reason);
    return request;
}

static uint32_t count_cores(const struct origin *origin)
{
    return MAX_OF(origin->options.cpus, origin->options.slots);
}

const char *home_reason_to_link(const struct origin *origin, const struct plan *plan)
{
    if (plan->product != PRODUCT_LINK || plan->link.is_forced)
        return NULL;
    if (!estimates_link_repays_travel(&origin->estimates, plan))
        return "links, which is quicker here";
    bool has_room = origin->at_home + origin->home_queued < count_cores(origin) &&
                    estimates_most_mb(&origin->estimates, plan) <= home_spare_mb(origin);
    return has_room ? "links, and a core here was free" : NULL;
}

void home_fill(struct origin *origin)
{
    uint32_t cores = count_cores(origin);
    for (struct request *request; origin->at_home < cores && (request = next_for_home(origin));) {
        if (!request->errand.is_pinned)
            occupy(origin, request);
        request_run_at_home(request);
    }
}

static void review(struct occupant *occupant, uint64_t patience_ms)
{
    struct origin *origin = occupant->origin;
    uint64_t now = uv_now(origin->loop);
    struct usage usage = usage_of_tree(occupant->pid);
    progress_note(&occupant->progress, now, usage.cpu_ms);
    occupant->taken_mb = usage.anonymous_mb;
    occupant->peak_mb = MAX_OF(occupant->peak_mb, occupant->taken_mb);
    origin->at_home -= holds_core(occupant);
    occupant->is_blocked =
        usage.is_suspended || (!usage.is_runnable && now - occupant->progress.at >= patience_ms);
    origin->at_home += holds_core(occupant);
}

static void review_occupants(struct origin *origin)
{
    uint64_t patience_ms = BLOCKED_MS;
    struct occupant *occupant;
    TAILQ_FOREACH (occupant, &origin->occupants, link) {
        review(occupant, patience_ms);
        if (occupant->is_blocked)
            patience_ms = ALSO_BLOCKED_MS;
    }
    /* What they have taken must not be newer than what is free, or it would be missed in both. */
    if (!TAILQ_EMPTY(&origin->occupants))
        headroom_expire(origin->headroom);
}

/* Commands that poll for one that is queued seem busy. */
static void end_stall(struct origin *origin)
{
    struct occupant *occupant, *youngest = NULL;
    TAILQ_FOREACH (occupant, &origin->occupants, link)
        if (holds_core(occupant))
            youngest = occupant;
    if (youngest) {
        youngest->is_overdue = true;
        origin->at_home--;
    }
}

void home_tick(struct origin *origin)
{
    if (ms_since(origin, origin->home_reviewed_at) < REVIEW_MS)
        return;
    origin->home_reviewed_at = uv_now(origin->loop);
    review_occupants(origin);
    stall_review(origin);
    bool is_wanted =
        origin->home_queued || (origin->dispatch.queue.count && !origin->dispatch.lease_count);
    if (is_wanted && origin->at_home >= count_cores(origin) &&
        ms_since(origin, origin->home_moved_at) > STALL_MS)
        end_stall(origin);
}

void home_note_wrapper(struct origin *origin, pid_t pid)
{
    if (TAILQ_EMPTY(&origin->requests) && TAILQ_EMPTY(&origin->occupants))
        headroom_forget_processes(origin->headroom);
    headroom_add_process(origin->headroom, pid);
}

void home_open(struct origin *origin)
{
    TAILQ_INIT(&origin->home_queue);
    TAILQ_INIT(&origin->occupants);
    origin->headroom = headroom_new();
}

void home_close(struct origin *origin)
{
    for (struct occupant *occupant = TAILQ_FIRST(&origin->occupants), *next; occupant;
         occupant = next) {
        next = TAILQ_NEXT(occupant, link);
        vacate(occupant);
    }
    headroom_free(origin->headroom);
}
