#include "node/origin/task_tracker.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "node/io/exit_watch.h"
#include "node/origin/local_exec.h"
#include "node/proto/control.h"
#include "node/stats/history.h"
#include "node/stats/protocol.h"

struct task_tracker {
    TAILQ_ENTRY(task_tracker) link;
    struct origin *origin;
    pid_t pid;
    struct task_event event;
    uint64_t opened_at, answered_at;
    bool has_ended; /* the wrapper has said so */
    char *file;     /* of a local run, for its own user's `mesh top` */
    struct exit_watch *watch;
    struct local_task *core;

    /* From the request, once that has ended. */
    bool is_released, is_pinned;
    struct channel *wrapper;
    struct buildlog_task *log;
};

struct task_tracker *task_tracker_open(struct origin *origin, pid_t pid)
{
    struct task_tracker *tracker = mem_new(sizeof *tracker);
    *tracker = (struct task_tracker){.origin = origin,
                                     .pid = pid,
                                     .event.where = WHERE_NOWHERE,
                                     .opened_at = uv_now(origin->loop)};
    TAILQ_INSERT_TAIL(&origin->trackers, tracker, link);
    return tracker;
}

static uint32_t ms_since(const struct task_tracker *tracker, uint64_t time)
{
    return (uint32_t)MIN_OF(uv_now(tracker->origin->loop) - time, UINT32_MAX);
}

static void emit(struct task_tracker *tracker)
{
    const struct origin_options *options = &tracker->origin->options;
    struct task_event *event = &tracker->event;
    if (!tracker->has_ended)
        event->ms = ms_since(tracker, tracker->opened_at);
    if (event->where == WHERE_LOCAL)
        event->work_ms = (uint32_t)MIN_OF(ms_since(tracker, tracker->answered_at), event->ms);

    buildlog_finish(tracker->log, event);
    /* `mesh each` writes no line of MESH_LOG. */
    if (!tracker->is_pinned)
        history_add_task(options->history, event);
    bool is_own = !strcmp(event->node, options->credentials->name);
    if (event->where == WHERE_CACHE)
        remote_cache_count(options->remote_cache, is_own ? CACHE_HIT_HERE : CACHE_HIT_ON_PEER);
    else if (event->was_looked_up)
        remote_cache_count(options->remote_cache, CACHE_MISS);
}

static void finish(struct task_tracker *tracker)
{
    emit(tracker);
    local_exec_release(tracker->core);
    if (tracker->wrapper)
        channel_close(tracker->wrapper);
    if (tracker->watch)
        exit_watch_cancel(tracker->watch);
    TAILQ_REMOVE(&tracker->origin->trackers, tracker, link);
    free(tracker->file);
    free(tracker);
}

static void finish_if_over(struct task_tracker *tracker)
{
    bool is_gone = !tracker->wrapper && !tracker->watch;
    if (tracker->is_released &&
        (tracker->has_ended || is_gone || tracker->event.where == WHERE_NOWHERE))
        finish(tracker);
}

void task_tracker_close_all(struct origin *origin)
{
    for (struct task_tracker *tracker = TAILQ_FIRST(&origin->trackers), *next; tracker;
         tracker = next) {
        next = TAILQ_NEXT(tracker, link);
        finish(tracker);
    }
}

static void on_process_ended(void *context)
{
    struct task_tracker *tracker = context;
    struct origin *origin = tracker->origin;
    local_exec_release(tracker->core);
    tracker->core = NULL;
    tracker->watch = NULL;
    finish_if_over(tracker);
    origin_advance(origin);
}

static const char *file_of(const struct request *request)
{
    const char *name = request->task.is_generic ? NULL : plan_name(&request->plan);
    if (!name || !name[0])
        name = request->task.program;
    return name ? path_name(name) : "";
}

void task_tracker_run_locally(const struct request *request, struct local_task *core)
{
    struct task_tracker *tracker = request->tracker;
    tracker->event.where = WHERE_LOCAL;
    tracker->answered_at = uv_now(request->origin->loop);
    tracker->file = mem_copy_text(file_of(request));
    tracker->watch =
        exit_watch_start(request->origin->loop, tracker->pid, on_process_ended, tracker);
    if (tracker->watch)
        tracker->core = core;
    else
        local_exec_release(core);
}

void task_tracker_deliver(const struct request *request, const struct candidate_result *candidate)
{
    struct task_event *event = &request->tracker->event;
    request->tracker->answered_at = uv_now(request->origin->loop);
    event->where = candidate->where;
    text_copy(event->node, sizeof event->node, candidate->node);
    event->work_ms = candidate->where == WHERE_CACHE
                         ? estimates_guess(&request->origin->estimates, &request->plan).cpu_ms
                         : candidate->cpu_ms;
}

void task_tracker_on_message(struct task_tracker *tracker, const wire_value *message)
{
    struct task_event *event = &tracker->event;
    if (wire_type(message) != CONTROL_ENDED || event->where == WHERE_NOWHERE)
        return;
    struct task_event told = WIRE_READ(task_event, message);
    tracker->has_ended = true;
    event->ms = told.ms;
    event->status = told.status;
    /* A wrapper that could not apply a result has run the command after all. */
    if (told.where == WHERE_LOCAL && event->where != WHERE_LOCAL) {
        told.was_looked_up = event->was_looked_up;
        told.reason_code = REASON_COMMAND;
        *event = told;
    }
}

static void on_wrapper_gone(void *context, const char *why)
{
    (void)why;
    struct task_tracker *tracker = context;
    tracker->wrapper = NULL;
    finish_if_over(tracker);
}

/* Anything but CONTROL_ENDED is from a wrapper that the node has given up, and that must not be
 * left waiting. */
static void on_wrapper_message(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct task_tracker *tracker = context;
    struct origin *origin = tracker->origin;
    bool had_core = tracker->core != NULL;
    task_tracker_on_message(tracker, message);
    channel_close(tracker->wrapper);
    on_wrapper_gone(tracker, NULL);
    if (had_core)
        origin_advance(origin);
}

void task_tracker_release(const struct request *request)
{
    static const struct channel_callbacks callbacks = {.received = on_wrapper_message,
                                                       .closed = on_wrapper_gone};
    struct task_tracker *tracker = request->tracker;
    struct task_event *event = &tracker->event;
    event->was_looked_up = request->cache.params.mode != CACHE_OFF;
    event->was_ahead = request->was_speculative;
    event->is_recipe = request->generic.is_recipe;
    if (event->where == WHERE_LOCAL) {
        event->reason_code = request->reason.code;
        text_copy(event->reason, sizeof event->reason, request->reason.text);
    }
    tracker->is_released = true;
    tracker->is_pinned = request->generic.is_pinned;
    tracker->log = request->log;
    tracker->wrapper = request->wrapper;
    if (tracker->wrapper)
        channel_listen(tracker->wrapper, &callbacks, tracker);
    finish_if_over(tracker);
}

void origin_write_lanes(const struct origin *origin, bool with_files, struct wire_out *lanes)
{
    const struct task_tracker *tracker;
    TAILQ_FOREACH (tracker, &origin->trackers, link) {
        if (!tracker->file || tracker->event.where != WHERE_LOCAL || lanes->count >= LIMIT_SLOTS)
            continue;
        struct wire_out lane = wire_put_map(lanes, NULL);
        WIRE_PUT(&lane, stats_lane, .ms = ms_since(tracker, tracker->answered_at),
                 .file = with_files ? span_of_text(tracker->file) : (struct span){0});
    }
}

void origin_write_leases(const struct origin *origin, struct wire_out leases)
{
    for (size_t i = 0; i < origin->dispatch.lenders.count; i++) {
        const struct dispatch_lender *lender = origin->dispatch.lenders.items[i];
        for (size_t j = 0; j < lender->leases.count; j++) {
            const struct dispatch_lease *lease = lender->leases.items[j];
            struct wire_out out = wire_put_map(&leases, NULL);
            WIRE_PUT(&out, stats_lane, .lease = lease->id,
                     .file = span_of_text(file_of(lease->job->owner)));
        }
    }
}
