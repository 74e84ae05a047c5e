#include "node/stats/task_timer.h"

#include <stdlib.h>

#include "node/proto/control.h"
#include "node/io/exit_watch.h"

struct stint {
    TAILQ_ENTRY(stint) link;
    struct stints *stints;
    pid_t pid;
    struct entry entry;
    uint64_t opened_at, answered_at;
    bool is_answered, has_ended;
    char *file;
    struct channel *wrapper; /* once it is released, it waits on one of these two */
    struct exit_watch *watch;
};

void stints_start(struct stints *stints, uv_loop_t *loop, struct history *history)
{
    stints->loop = loop;
    stints->history = history;
    TAILQ_INIT(&stints->all);
}

struct stint *stint_open(struct stints *stints, pid_t pid)
{
    struct stint *stint = mem_new(sizeof *stint);
    *stint = (struct stint){.stints = stints, .pid = pid, .opened_at = uv_now(stints->loop)};
    TAILQ_INSERT_TAIL(&stints->all, stint, link);
    return stint;
}

void stint_credit(struct stint *stint, uint32_t cpu_ms)
{
    stint->entry.amount = cpu_ms;
}

void stint_answer(struct stint *stint, enum entry_kind kind, bool was_looked_up, const char *file)
{
    stint->is_answered = true;
    stint->answered_at = uv_now(stint->stints->loop);
    stint->entry.kind = kind;
    stint->entry.was_looked_up = was_looked_up;
    if (kind == ENTRY_LOCAL && !stint->file)
        stint->file = mem_copy_text(file);
}

void stint_hear(struct stint *stint, const wire_value *message)
{
    if (wire_type(message) != CONTROL_ENDED || wire_uint(message, "where") > ENTRY_CACHE)
        return;
    stint->has_ended = true;
    stint->entry.kind = (enum entry_kind)wire_uint(message, "where");
    stint->entry.ms = wire_u32(message, "ms");
}

static uint32_t ms_since(const struct stint *stint, uint64_t time)
{
    return (uint32_t)MIN_OF(uv_now(stint->stints->loop) - time, UINT32_MAX);
}

static void conclude(struct stint *stint)
{
    struct entry entry = stint->entry;
    if (!stint->has_ended)
        entry.ms = ms_since(stint, stint->opened_at);
    if (entry.kind == ENTRY_LOCAL)
        entry.amount = MIN_OF(ms_since(stint, stint->answered_at), entry.ms);
    if (stint->is_answered)
        history_add(stint->stints->history, entry);
    if (stint->wrapper)
        channel_close(stint->wrapper);
    if (stint->watch)
        exit_watch_cancel(stint->watch);
    TAILQ_REMOVE(&stint->stints->all, stint, link);
    free(stint->file);
    free(stint);
}

static void on_process_ended(void *context)
{
    struct stint *stint = context;
    stint->watch = NULL;
    conclude(stint);
}

static void on_wrapper_gone(void *context, const char *why)
{
    (void)why;
    struct stint *stint = context;
    stint->wrapper = NULL;
    if (stint->entry.kind == ENTRY_LOCAL)
        stint->watch = exit_watch_start(stint->stints->loop, stint->pid, on_process_ended, stint);
    if (!stint->watch)
        conclude(stint);
}

/* Anything else is from a wrapper that the node has given up, and that must not be left waiting. */
static void on_wrapper_spoke(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    stint_hear(context, message);
    conclude(context);
}

void stint_release(struct stint *stint, struct channel *wrapper)
{
    static const struct channel_callbacks callbacks = {.received = on_wrapper_spoke,
                                                       .closed = on_wrapper_gone};
    stint->wrapper = wrapper;
    if (!stint->is_answered || stint->has_ended)
        conclude(stint);
    else if (wrapper)
        channel_listen(wrapper, &callbacks, stint);
    else
        on_wrapper_gone(stint, NULL);
}

void stints_finish(struct stints *stints)
{
    for (struct stint *stint = TAILQ_FIRST(&stints->all), *next; stint; stint = next) {
        next = TAILQ_NEXT(stint, link);
        conclude(stint);
    }
}

void stints_write_lanes(const struct stints *stints, bool with_files, struct wire_out *lanes)
{
    const struct stint *stint;
    TAILQ_FOREACH (stint, &stints->all, link) {
        if (!stint->is_answered || stint->entry.kind != ENTRY_LOCAL || lanes->count >= LIMIT_SLOTS)
            continue;
        struct wire_out lane = wire_put_map(lanes, NULL);
        wire_put_uint(&lane, "ms", ms_since(stint, stint->answered_at));
        if (with_files)
            wire_put_text(&lane, "file", stint->file);
    }
}
