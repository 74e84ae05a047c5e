#include "node/stats/task_timer.h"

#include <stdlib.h>

#include "node/io/exit_watch.h"
#include "node/proto/control.h"

struct task_timer {
    TAILQ_ENTRY(task_timer) link;
    struct task_timers *timers;
    pid_t pid;
    struct history_record record;
    uint64_t opened_at, answered_at;
    bool is_answered, has_ended;
    char *file;
    struct channel *wrapper; /* once it is released, it waits on one of these two */
    struct exit_watch *watch;
};

void task_timers_start(struct task_timers *timers, uv_loop_t *loop, struct history *history)
{
    timers->loop = loop;
    timers->history = history;
    TAILQ_INIT(&timers->all);
}

struct task_timer *task_timer_open(struct task_timers *timers, pid_t pid)
{
    struct task_timer *task_timer = mem_new(sizeof *task_timer);
    *task_timer =
        (struct task_timer){.timers = timers, .pid = pid, .opened_at = uv_now(timers->loop)};
    TAILQ_INSERT_TAIL(&timers->all, task_timer, link);
    return task_timer;
}

void task_timer_credit(struct task_timer *task_timer, uint32_t cpu_ms)
{
    task_timer->record.amount = cpu_ms;
}

void task_timer_answer(struct task_timer *task_timer, enum history_kind kind, bool was_looked_up,
                       const char *file)
{
    task_timer->is_answered = true;
    task_timer->answered_at = uv_now(task_timer->timers->loop);
    task_timer->record.kind = kind;
    task_timer->record.was_looked_up = was_looked_up;
    if (kind == HISTORY_LOCAL && !task_timer->file)
        task_timer->file = mem_copy_text(file);
}

void task_timer_hear(struct task_timer *task_timer, const wire_value *message)
{
    if (wire_type(message) != CONTROL_ENDED || wire_uint(message, "where") > HISTORY_CACHE)
        return;
    task_timer->has_ended = true;
    task_timer->record.kind = (enum history_kind)wire_uint(message, "where");
    task_timer->record.ms = wire_u32(message, "ms");
}

static uint32_t ms_since(const struct task_timer *task_timer, uint64_t time)
{
    return (uint32_t)MIN_OF(uv_now(task_timer->timers->loop) - time, UINT32_MAX);
}

static void conclude(struct task_timer *task_timer)
{
    struct history_record record = task_timer->record;
    if (!task_timer->has_ended)
        record.ms = ms_since(task_timer, task_timer->opened_at);
    if (record.kind == HISTORY_LOCAL)
        record.amount = MIN_OF(ms_since(task_timer, task_timer->answered_at), record.ms);
    if (task_timer->is_answered)
        history_add(task_timer->timers->history, record);
    if (task_timer->wrapper)
        channel_close(task_timer->wrapper);
    if (task_timer->watch)
        exit_watch_cancel(task_timer->watch);
    TAILQ_REMOVE(&task_timer->timers->all, task_timer, link);
    free(task_timer->file);
    free(task_timer);
}

static void on_process_ended(void *context)
{
    struct task_timer *task_timer = context;
    task_timer->watch = NULL;
    conclude(task_timer);
}

static void on_wrapper_gone(void *context, const char *why)
{
    (void)why;
    struct task_timer *task_timer = context;
    task_timer->wrapper = NULL;
    if (task_timer->record.kind == HISTORY_LOCAL)
        task_timer->watch = exit_watch_start(task_timer->timers->loop, task_timer->pid,
                                             on_process_ended, task_timer);
    if (!task_timer->watch)
        conclude(task_timer);
}

/* Anything else is from a wrapper that the node has given up, and that must not be left waiting. */
static void on_wrapper_spoke(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    task_timer_hear(context, message);
    conclude(context);
}

void task_timer_release(struct task_timer *task_timer, struct channel *wrapper)
{
    static const struct channel_callbacks callbacks = {.received = on_wrapper_spoke,
                                                       .closed = on_wrapper_gone};
    task_timer->wrapper = wrapper;
    if (!task_timer->is_answered || task_timer->has_ended)
        conclude(task_timer);
    else if (wrapper)
        channel_listen(wrapper, &callbacks, task_timer);
    else
        on_wrapper_gone(task_timer, NULL);
}

void task_timers_finish(struct task_timers *timers)
{
    for (struct task_timer *task_timer = TAILQ_FIRST(&timers->all), *next; task_timer;
         task_timer = next) {
        next = TAILQ_NEXT(task_timer, link);
        conclude(task_timer);
    }
}

void task_timers_write_lanes(const struct task_timers *timers, bool with_files,
                             struct wire_out *lanes)
{
    const struct task_timer *task_timer;
    TAILQ_FOREACH (task_timer, &timers->all, link) {
        if (!task_timer->is_answered || task_timer->record.kind != HISTORY_LOCAL ||
            lanes->count >= LIMIT_SLOTS)
            continue;
        struct wire_out lane = wire_put_map(lanes, NULL);
        wire_put_uint(&lane, "ms", ms_since(task_timer, task_timer->answered_at));
        if (with_files)
            wire_put_text(&lane, "file", task_timer->file);
    }
}
