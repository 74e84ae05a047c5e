#include "node/origin/local_exec.h"

#include <stdlib.h>

#include "node/host/cgroup.h"
#include "node/host/sysinfo.h"
#include "node/host/usage.h"
#include "node/origin/arch_match.h"
#include "node/origin/cache_lookup.h"
#include "node/origin/lender_conn.h"
#include "node/origin/request.h"
#include "sched/memory.h"

#define REVIEW_MS 500
#define FREE_MEMORY_FRESH_MS 100
#define MOST_CGROUPS 16
#define MOST_ANCESTORS 16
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

/* A command that was started locally, and has not ended. */
struct local_task {
    TAILQ_ENTRY(local_task) link;
    struct origin *origin;

    pid_t pid;
    char *link_name; /* the name under which its duration is remembered, or NULL */
    uint64_t since;
    uint32_t most_mb, taken_mb, peak_mb;
    struct cpu_progress progress;
    bool is_blocked; /* until it moves again, it holds no core and is promised no memory */
    bool is_overdue; /* it gave up its core for good, to end or avoid a stall */
};

static bool holds_core(const struct local_task *task)
{
    return !task->is_blocked && !task->is_overdue;
}

static uint64_t ms_since(const struct origin *origin, uint64_t then)
{
    return uv_now(origin->loop) - then;
}

static bool may_grow(const struct local_task *task)
{
    bool is_poller = task->peak_mb <= SMALL_MB && ms_since(task->origin, task->since) > STALL_MS;
    return !task->is_blocked && !is_poller;
}

static uint32_t most_mb(const struct request *request)
{
    return request->job ? request->job->most_mb
                        : estimates_most_mb(&request->origin->estimates, &request->plan);
}

static struct local_task *take_core(struct origin *origin, const struct request *request)
{
    struct local_task *task = mem_new(sizeof *task);
    task->origin = origin;
    task->pid = request->pid;
    task->since = task->progress.at = uv_now(origin->loop);
    task->most_mb = most_mb(request);
    if (request->plan.product == PRODUCT_LINK)
        task->link_name = mem_copy_text(plan_name(&request->plan));
    TAILQ_INSERT_TAIL(&origin->local_tasks, task, link);
    origin->local_count++;
    origin->local_moved_at = uv_now(origin->loop);
    return task;
}

void local_exec_release(struct local_task *task)
{
    if (!task)
        return;
    struct origin *origin = task->origin;
    if (task->link_name)
        estimates_learn_duration(&origin->estimates, task->link_name,
                                 ms_since(origin, task->since));
    TAILQ_REMOVE(&origin->local_tasks, task, link);
    origin->local_count -= holds_core(task);
    origin->local_moved_at = uv_now(origin->loop);
    origin->free_mb_expires_at = 0;
    free(task->link_name);
    free(task);
}

/* The least that the kernel and the wrappers' control groups allow. */
static uint32_t free_mb(struct origin *origin)
{
    if (uv_now(origin->loop) < origin->free_mb_expires_at)
        return origin->free_mb;
    origin->free_mb_expires_at = uv_now(origin->loop) + FREE_MEMORY_FRESH_MS;
    origin->free_mb = sysinfo_free_mb();
    for (size_t i = 0; i < origin->cgroups.count; i++) {
        uint32_t allowed_mb = cgroup_memory(origin->cgroups.items[i]).free_mb;
        origin->free_mb = MIN_OF(origin->free_mb, allowed_mb);
    }
    return origin->free_mb;
}

uint32_t local_exec_spare_mb(struct origin *origin)
{
    struct memory_budget budget = {free_mb(origin), RESERVE_MB, 0};
    const struct local_task *task;
    TAILQ_FOREACH (task, &origin->local_tasks, link)
        if (may_grow(task))
            budget.promised_mb += memory_yet_to_take(task->most_mb, task->taken_mb);
    return memory_spare(&budget);
}

/* A command that may not fit runs alone, as in a serial build. */
static bool has_memory_for(struct origin *origin, const struct request *request)
{
    const struct local_task *task;
    TAILQ_FOREACH (task, &origin->local_tasks, link) {
        /* A blocked command may never end, so its memory is awaited only for a while. */
        bool may_free =
            task->taken_mb > SMALL_MB && ms_since(origin, task->progress.at) <= STALL_MS;
        if (may_grow(task) || may_free)
            return most_mb(request) <= local_exec_spare_mb(origin);
    }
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
                          job->expected_mb > free_mb(origin);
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

const char *local_exec_reason_to_link(struct origin *origin, const struct plan *plan)
{
    if (plan->product != PRODUCT_LINK || plan->link.is_forced)
        return NULL;
    if (!estimates_link_is_worth_sending(&origin->estimates, plan))
        return "links, which is quicker here";
    bool has_space = origin->local_count + origin->local_queued < count_cores(origin) &&
                     estimates_most_mb(&origin->estimates, plan) <= local_exec_spare_mb(origin);
    return has_space ? "links, and a core here was free" : NULL;
}

void local_exec_fill(struct origin *origin)
{
    uint32_t cores = count_cores(origin);
    for (struct request *request;
         origin->local_count < cores && (request = next_for_local(origin));) {
        if (request->generic.is_pinned)
            request_dismiss(request, request->reason);
        else
            request_run_locally(request, take_core(origin, request));
    }
}

static void review_tasks(struct origin *origin)
{
    uint64_t now = uv_now(origin->loop), patience_ms = BLOCKED_MS;
    struct local_task *task;
    TAILQ_FOREACH (task, &origin->local_tasks, link) {
        struct usage usage = usage_of_tree(task->pid);
        progress_note(&task->progress, now, usage.cpu_ms);
        task->taken_mb = usage.anonymous_mb;
        task->peak_mb = MAX_OF(task->peak_mb, task->taken_mb);
        origin->local_count -= holds_core(task);
        task->is_blocked =
            usage.is_suspended || (!usage.is_runnable && now - task->progress.at >= patience_ms);
        origin->local_count += holds_core(task);
        if (task->is_blocked)
            patience_ms = ALSO_BLOCKED_MS;
        /* What it has taken must not be newer than what is free, or it would be missed in both. */
        origin->free_mb_expires_at = 0;
    }
}

/* Commands that poll for one that is queued seem busy. */
static void end_stall(struct origin *origin)
{
    struct local_task *task, *youngest = NULL;
    TAILQ_FOREACH (task, &origin->local_tasks, link)
        if (holds_core(task))
            youngest = task;
    if (youngest) {
        youngest->is_overdue = true;
        origin->local_count--;
    }
}

void local_exec_free_core_above(struct origin *origin, pid_t pid)
{
    for (int level = 0; pid > 1 && level < MOST_ANCESTORS; level++) {
        struct local_task *task;
        pid = usage_read_stat(pid).parent;
        TAILQ_FOREACH (task, &origin->local_tasks, link) {
            if (task->pid != pid)
                continue;
            origin->local_count -= holds_core(task);
            task->is_overdue = true;
            return;
        }
    }
}

void local_exec_tick(struct origin *origin)
{
    if (ms_since(origin, origin->local_reviewed_at) < REVIEW_MS)
        return;
    origin->local_reviewed_at = uv_now(origin->loop);
    review_tasks(origin);
    cache_lookup_review_locks(origin);
    bool is_wanted =
        origin->local_queued || (origin->dispatch.queue.count && !origin->dispatch.lease_count);
    if (is_wanted && origin->local_count >= count_cores(origin) &&
        ms_since(origin, origin->local_moved_at) > STALL_MS)
        end_stall(origin);
}

void local_exec_note_wrapper(struct origin *origin, pid_t pid)
{
    char group[LIMIT_PATH];
    if (TAILQ_EMPTY(&origin->requests) && TAILQ_EMPTY(&origin->local_tasks))
        strings_free(&origin->cgroups);
    if (origin->cgroups.count == MOST_CGROUPS || !cgroup_of(pid, group) ||
        strings_contain(&origin->cgroups, group))
        return;
    strings_add(&origin->cgroups, group);
    origin->free_mb_expires_at = 0;
}
