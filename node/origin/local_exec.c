#include "node/origin/local_exec.h"

#include <stdlib.h>

#include "node/host/usage.h"
#include "node/io/exit_watch.h"
#include "node/origin/arch_match.h"
#include "node/origin/lender_conn.h"
#include "node/origin/local_memory.h"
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
struct local_task {
    TAILQ_ENTRY(local_task) link;
    struct origin *origin;
    struct exit_watch *watch;
    pid_t pid;
    char *link_name; /* the name under which its duration is remembered, or NULL */
    uint64_t since;
    uint32_t most_mb, taken_mb, peak_mb;
    struct cpu_progress progress;
    bool is_blocked; /* until it moves again, it holds no core and is promised no memory */
    bool is_overdue; /* it gave up its core for good, to end a stall */
};

static bool holds_core(const struct local_task *local_task)
{
    return !local_task->is_blocked && !local_task->is_overdue;
}

static uint64_t ms_since(const struct origin *origin, uint64_t then)
{
    return uv_now(origin->loop) - then;
}

static bool may_grow(const struct local_task *local_task)
{
    bool is_poller = local_task->peak_mb <= SMALL_MB &&
                     ms_since(local_task->origin, local_task->since) > STALL_MS;
    return !local_task->is_blocked && !is_poller;
}

static void vacate(struct local_task *local_task)
{
    struct origin *origin = local_task->origin;
    if (local_task->watch)
        exit_watch_cancel(local_task->watch);
    TAILQ_REMOVE(&origin->local_tasks, local_task, link);
    origin->local_count -= holds_core(local_task);
    origin->local_moved_at = uv_now(origin->loop);
    local_memory_expire(origin->memory);
    free(local_task->link_name);
    free(local_task);
}

static void on_command_ended(void *context)
{
    struct local_task *local_task = context;
    struct origin *origin = local_task->origin;
    local_task->watch = NULL;
    if (local_task->link_name)
        estimates_learn_duration(&origin->estimates, local_task->link_name,
                                 ms_since(origin, local_task->since));
    vacate(local_task);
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
    struct local_task *local_task = mem_new(sizeof *local_task);
    local_task->origin = origin;
    local_task->pid = pid;
    local_task->since = local_task->progress.at = uv_now(origin->loop);
    local_task->most_mb = most_mb(request);
    if (request->plan.product == PRODUCT_LINK)
        local_task->link_name = mem_copy_text(plan_name(&request->plan));
    local_task->watch = exit_watch_start(origin->loop, pid, on_command_ended, local_task);
    TAILQ_INSERT_TAIL(&origin->local_tasks, local_task, link);
    origin->local_count++;
    origin->local_moved_at = uv_now(origin->loop);
    if (!local_task->watch)
        vacate(local_task);
}

uint32_t local_exec_spare_mb(const struct origin *origin)
{
    struct memory_budget budget = {local_memory_free_mb(origin->memory, uv_now(origin->loop)),
                                   RESERVE_MB, 0};
    const struct local_task *local_task;
    TAILQ_FOREACH (local_task, &origin->local_tasks, link)
        if (may_grow(local_task))
            budget.promised_mb += memory_yet_to_take(local_task->most_mb, local_task->taken_mb);
    return memory_spare(&budget);
}

/* A blocked command may never end, so its memory is awaited only for a while. */
static bool is_worth_awaiting(const struct local_task *local_task)
{
    return may_grow(local_task) ||
           (local_task->taken_mb > SMALL_MB &&
            ms_since(local_task->origin, local_task->progress.at) <= STALL_MS);
}

/* A command that may not fit runs alone, as in a serial build. */
static bool has_memory_for(const struct origin *origin, const struct request *request)
{
    const struct local_task *local_task;
    TAILQ_FOREACH (local_task, &origin->local_tasks, link)
        if (is_worth_awaiting(local_task))
            return most_mb(request) <= local_exec_spare_mb(origin);
    return true;
}

static bool lacks_only_trust(const struct origin *origin, enum reason_code reason)
{
    bool any_untrusted = false;
    if (reason != REASON_NO_PEER && reason != REASON_FREE_CORE)
        return false;
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct lender_conn *conn = origin->dispatch.lenders.items[i]->owner;
        if (conn->lender->slots && !conn->lender->is_own)
            return false;
        any_untrusted |= conn->member.status.slots && !lender_conn_is_trusted(conn);
    }
    return any_untrusted;
}

static struct request *next_for_local(struct origin *origin)
{
    struct dispatch *dispatch = &origin->dispatch;
    struct request *request = TAILQ_FIRST(&origin->local_queue);
    if (request)
        return has_memory_for(origin, request) ? request : NULL;
    if (!dispatch->queue.count && !dispatch->lease_count)
        return NULL;
    enum reason_code reason;
    uint64_t now = uv_now(origin->loop);
    uint32_t taken = origin->local_count + dispatch_own_cores_needed(dispatch, now);
    bool has_spare_slot = taken < origin->options.slots;
    dispatch->local_spare_mb = has_spare_slot ? local_exec_spare_mb(origin) : 0;
    struct job *job = dispatch_pick_for_local(dispatch, now, has_spare_slot, &reason);
    if (!job)
        return NULL;
    request = job->owner;
    bool awaits_lenders = reason == REASON_PEERS_BUSY &&
                          now - dispatch->lent_at < OVERSIZE_PATIENCE_MS &&
                          job->expected_mb > local_memory_free_mb(origin->memory, now);
    if (!request->generic.is_pinned && (awaits_lenders || !has_memory_for(origin, request)))
        return NULL;
    if (reason == REASON_ARCHITECTURE)
        request->reason = arch_match_explain(request);
    /* If a peer has failed it already, that is the better explanation. */
    if (request->reason.code == REASON_NONE)
        request->reason = reason_of(lacks_only_trust(origin, reason) ? REASON_UNACCEPTED : reason);
    return request;
}

static uint32_t count_cores(const struct origin *origin)
{
    return MAX_OF(origin->options.cpus, origin->options.slots);
}

const char *local_exec_reason_to_link(const struct origin *origin, const struct plan *plan)
{
    if (plan->product != PRODUCT_LINK || plan->link.is_forced)
        return NULL;
    if (!estimates_link_is_worth_sending(&origin->estimates, plan))
        return "links, which is quicker here";
    bool has_room = origin->local_count + origin->local_queued < count_cores(origin) &&
                    estimates_most_mb(&origin->estimates, plan) <= local_exec_spare_mb(origin);
    return has_room ? "links, and a core here was free" : NULL;
}

void local_exec_fill(struct origin *origin)
{
    uint32_t cores = count_cores(origin);
    for (struct request *request;
         origin->local_count < cores && (request = next_for_local(origin));) {
        if (!request->generic.is_pinned)
            occupy(origin, request);
        request_run_locally(request);
    }
}

static void review(struct local_task *local_task, uint64_t patience_ms)
{
    struct origin *origin = local_task->origin;
    uint64_t now = uv_now(origin->loop);
    struct usage usage = usage_of_tree(local_task->pid);
    progress_note(&local_task->progress, now, usage.cpu_ms);
    local_task->taken_mb = usage.anonymous_mb;
    local_task->peak_mb = MAX_OF(local_task->peak_mb, local_task->taken_mb);
    origin->local_count -= holds_core(local_task);
    local_task->is_blocked =
        usage.is_suspended || (!usage.is_runnable && now - local_task->progress.at >= patience_ms);
    origin->local_count += holds_core(local_task);
}

static void review_tasks(struct origin *origin)
{
    uint64_t patience_ms = BLOCKED_MS;
    struct local_task *local_task;
    TAILQ_FOREACH (local_task, &origin->local_tasks, link) {
        review(local_task, patience_ms);
        if (local_task->is_blocked)
            patience_ms = ALSO_BLOCKED_MS;
    }
    /* What they have taken must not be newer than what is free, or it would be missed in both. */
    if (!TAILQ_EMPTY(&origin->local_tasks))
        local_memory_expire(origin->memory);
}

/* Commands that poll for one that is queued seem busy. */
static void end_stall(struct origin *origin)
{
    struct local_task *local_task, *youngest = NULL;
    TAILQ_FOREACH (local_task, &origin->local_tasks, link)
        if (holds_core(local_task))
            youngest = local_task;
    if (youngest) {
        youngest->is_overdue = true;
        origin->local_count--;
    }
}

void local_exec_tick(struct origin *origin)
{
    if (ms_since(origin, origin->local_reviewed_at) < REVIEW_MS)
        return;
    origin->local_reviewed_at = uv_now(origin->loop);
    review_tasks(origin);
    stall_review(origin);
    bool is_wanted =
        origin->local_queued || (origin->dispatch.queue.count && !origin->dispatch.lease_count);
    if (is_wanted && origin->local_count >= count_cores(origin) &&
        ms_since(origin, origin->local_moved_at) > STALL_MS)
        end_stall(origin);
}

void local_exec_note_wrapper(struct origin *origin, pid_t pid)
{
    if (TAILQ_EMPTY(&origin->requests) && TAILQ_EMPTY(&origin->local_tasks))
        local_memory_forget_processes(origin->memory);
    local_memory_add_process(origin->memory, pid);
}

void local_exec_open(struct origin *origin)
{
    TAILQ_INIT(&origin->local_queue);
    TAILQ_INIT(&origin->local_tasks);
    origin->memory = local_memory_open();
}

void local_exec_close(struct origin *origin)
{
    for (struct local_task *local_task = TAILQ_FIRST(&origin->local_tasks), *next; local_task;
         local_task = next) {
        next = TAILQ_NEXT(local_task, link);
        vacate(local_task);
    }
    local_memory_close(origin->memory);
}
