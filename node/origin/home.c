#include "node/origin/home.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "node/exit_watch.h"
#include "node/origin/abroad.h"
#include "node/origin/recall.h"
#include "node/origin/request.h"

/* A command may be waiting for one that is queued, through a pipe or a lock. */
#define STALL_MS 15000

static void vacate(struct occupant *occupant)
{
    struct origin *origin = occupant->origin;
    if (occupant->watch)
        exit_watch_cancel(occupant->watch);
    TAILQ_REMOVE(&origin->occupants, occupant, link);
    origin->at_home--;
    origin->home_moved_at = uv_now(origin->loop);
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
                                 uv_now(origin->loop) - occupant->since);
    vacate(occupant);
    origin_advance(origin);
}

static void occupy(struct origin *origin, const struct request *request)
{
    pid_t pid = request->pid;
    struct occupant *occupant = mem_new(sizeof *occupant);
    occupant->origin = origin;
    occupant->pid = pid;
    occupant->since = uv_now(origin->loop);
    if (request->plan.product == PRODUCT_LINK)
        occupant->link_name = mem_copy_text(plan_name(&request->plan));
    occupant->watch = exit_watch_start(origin->loop, pid, on_command_ended, occupant);
    TAILQ_INSERT_TAIL(&origin->occupants, occupant, link);
    origin->at_home++;
    origin->home_moved_at = uv_now(origin->loop);
    if (!occupant->watch)
        vacate(occupant);
}

static struct request *next_for_home(struct origin *origin)
{
    enum reason_code reason;
    if (!TAILQ_EMPTY(&origin->home_queue))
        return TAILQ_FIRST(&origin->home_queue);
    uint64_t now = uv_now(origin->loop);
    uint32_t taken = origin->at_home + dispatch_own_cores_needed(&origin->dispatch, now);
    struct job *job =
        dispatch_pick_for_home(&origin->dispatch, now, taken < origin->options.slots, &reason);
    if (!job)
        return NULL;
    struct request *request = job->owner;
    if (reason == REASON_ARCHITECTURE)
        request->reason = abroad_explain(request);
    /* If a peer has failed it already, that is the better explanation. */
    if (request->reason.code == REASON_NONE)
        request->reason = reason_of(reason);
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
    bool has_free_core = origin->at_home + origin->home_queued < count_cores(origin);
    return has_free_core ? "links, and a core here was free" : NULL;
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

static bool is_suspended(pid_t pid)
{
    char path[32], line[128];
    text_format(path, sizeof path, "/proc/%d/stat", pid);
    const char *name_end = file_read_line(path, line, sizeof line) ? strrchr(line, ')') : NULL;
    return name_end && text_starts_with(name_end, ") T");
}

/* Or classmates would wait for a compile that stands still under Ctrl-Z. */
static void drop_claims_of_suspended(struct origin *origin)
{
    struct request *request;
    if (uv_now(origin->loop) - origin->claims_reviewed_at < 1000)
        return;
    origin->claims_reviewed_at = uv_now(origin->loop);
    TAILQ_FOREACH (request, &origin->requests, in_origin)
        if (request_is_at_home(request) && request->recall.search && is_suspended(request->pid))
            recall_give_up_claim(request);
}

void home_tick(struct origin *origin)
{
    drop_claims_of_suspended(origin);
    uint64_t still_ms = uv_now(origin->loop) - origin->home_moved_at;
    bool is_wanted =
        origin->home_queued || (origin->dispatch.queue.count && !origin->dispatch.lease_count);
    if (!is_wanted || still_ms < 1000)
        return;
    for (struct occupant *occupant = TAILQ_FIRST(&origin->occupants), *next; occupant;
         occupant = next) {
        next = TAILQ_NEXT(occupant, link);
        if (is_suspended(occupant->pid) || (!next && still_ms > STALL_MS))
            vacate(occupant);
    }
}

void home_close(struct origin *origin)
{
    for (struct occupant *occupant = TAILQ_FIRST(&origin->occupants), *next; occupant;
         occupant = next) {
        next = TAILQ_NEXT(occupant, link);
        vacate(occupant);
    }
}
