#include "node/buildlog/chrome_trace.h"

#include <string.h>

#include "node/buildlog/bottleneck.h"
#include "node/buildlog/messages.h"

#define PAGE_MARK "@TRACE@"

__asm__(".pushsection .rodata\n"
        ".globl trace_page\n"
        ".hidden trace_page\n"
        "trace_page: .incbin \"" TRACE_PAGE "\"\n"
        ".byte 0\n"
        ".popsection");
extern const char trace_page[];

static const char *const phase_names[PHASE_COUNT] = {"waiting",   "fetching", "running",
                                                     "returning", "cached",   "wasted"};

/* Viewers take thread ids to be unique across processes, and 0 to be the kernel's. */
static size_t thread_of(const struct logged_build *build, size_t group, size_t track)
{
    return (track + 1) * build->groups.count + group + 1;
}

static json_t *new_event(const char *type, const char *name, size_t group, size_t thread,
                         uint64_t at)
{
    json_t *event = json_object();
    json_put_text(event, "ph", type);
    json_put_text(event, "name", name);
    json_put_uint(event, "pid", group + 1);
    json_put_uint(event, "tid", thread);
    json_put_uint(event, "ts", at);
    return event;
}

/* Events are written one by one: a tree of them all would take ten times the memory. */
static void write_event(json_t *event, json_t *args, struct buf *out)
{
    json_put(event, "args", args);
    if (out->data[out->size - 1] != '[')
        buf_append(out, ",", 1);
    json_finish(event, out);
}

static void put_unless_empty(json_t *object, const char *key, const char *text)
{
    if (text[0])
        json_put_text(object, key, text);
}

static void write_names(const struct logged_build *build, size_t index, struct buf *out)
{
    const struct track_group *group = &build->groups.items[index];
    json_t *args = json_object();
    json_put_text(args, "name", group->name);
    write_event(new_event("M", "process_name", index, index + 1, 0), args, out);
    args = json_object();
    json_put_uint(args, "sort_index", index == GROUP_QUEUE ? build->groups.count : index);
    write_event(new_event("M", "process_sort_index", index, index + 1, 0), args, out);
    for (size_t track = 0; track < group->tracks; track++) {
        char name[LIMIT_NAME + 32];
        text_format(name, sizeof name, "%s %s%zu", group->name,
                    index >= GROUP_ORIGIN ? "core " : "", track + 1);
        args = json_object();
        json_put_text(args, "name", name);
        write_event(new_event("M", "thread_name", index, thread_of(build, index, track), 0), args,
                    out);
    }
}

static void write_span(const struct logged_build *build, const struct task_span *span,
                       struct buf *out)
{
    const struct logged_task *task = &build->tasks.items[span->task];
    const char *phase = phase_names[span->phase];
    char text[BUILDLOG_TEXT_SIZE];
    text_format(text, sizeof text, "%s: %s",
                span->phase == PHASE_WASTED ? buildlog_attempt_name(span->ending) : phase,
                task->name);
    json_t *event = new_event("X", span->phase == PHASE_RUNNING ? task->name : text, span->group,
                              thread_of(build, span->group, span->track), span->start);
    json_put_text(event, "cat", phase);
    json_put_uint(event, "dur", span->end - span->start);
    json_t *args = json_object();
    json_put_uint(args, "task", span->task);
    if (span->phase == PHASE_RUNNING || span->phase == PHASE_CACHED) {
        put_unless_empty(args, "file", task->name);
        put_unless_empty(args, "where", where_name(task->where));
        put_unless_empty(args, "node", task->node);
        put_unless_empty(args, "reason", task->where == WHERE_LOCAL ? task->reason : "");
        put_unless_empty(args, "cache", buildlog_miss_text(task, text));
    }
    if (span->phase == PHASE_RUNNING && span->cpu_ms)
        json_put_uint(args, "cpu_ms", span->cpu_ms);
    write_event(event, args, out);
}

static void write_counters(const struct time_slice *slice, uint64_t at, struct buf *out)
{
    json_t *cores = json_object(), *load = json_object();
    json_put_real(cores, "running", slice->tasks[PHASE_RUNNING]);
    json_put_real(cores, "transferring",
                  slice->tasks[PHASE_FETCHING] + slice->tasks[PHASE_RETURNING]);
    json_put_uint(cores, "offered", (uint64_t)slice->cores);
    write_event(new_event("C", "cores", GROUP_ORIGIN, GROUP_ORIGIN + 1, at), cores, out);
    json_put_real(load, "PC", 100 * slice->pc_load);
    json_put_real(load, "node", 100 * slice->node_load);
    write_event(new_event("C", "origin CPU %", GROUP_ORIGIN, GROUP_ORIGIN + 1, at), load, out);
}

void chrome_trace_write_json(const struct logged_build *build, struct buf *out)
{
    struct bottleneck bottleneck;
    char summary[BUILDLOG_TEXT_SIZE];
    bottleneck_find(build, &bottleneck);
    buf_printf(out, "{\"traceEvents\": [");
    for (size_t i = 0; i < build->groups.count; i++)
        write_names(build, i, out);
    for (size_t i = 0; i < build->spans.count; i++)
        write_span(build, &build->spans.items[i], out);
    for (size_t i = 0; i < BOTTLENECK_SLICES; i++)
        write_counters(&bottleneck.slices[i], build->length * i / BOTTLENECK_SLICES, out);
    json_t *other = json_object();
    json_put_uint(other, "length_us", build->length);
    json_put_text(other, "summary", buildlog_summary(build, summary));
    put_unless_empty(other, "folder", build->dir);
    json_put(other, "limit", bottleneck_json(&bottleneck));
    buf_printf(out, "], \"displayTimeUnit\": \"ms\", \"otherData\": ");
    json_finish(other, out);
    buf_printf(out, "}\n");
}

void chrome_trace_write_page(const struct logged_build *build, struct buf *out)
{
    const char *mark = strstr(trace_page, PAGE_MARK);
    struct buf json = {0};
    chrome_trace_write_json(build, &json);
    buf_append(out, trace_page, (size_t)(mark - trace_page));
    /* Only "<" can end a script element, and in JSON it occurs only within strings. */
    const char *at = buf_text(&json);
    for (const char *bracket; (bracket = strchr(at, '<')); at = bracket + 1)
        buf_printf(out, "%.*s\\u003c", (int)(bracket - at), at);
    buf_printf(out, "%s%s", at, mark + strlen(PAGE_MARK));
    buf_free(&json);
}
