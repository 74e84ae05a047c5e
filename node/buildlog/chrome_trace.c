#include "node/buildlog/chrome_trace.h"

#include <inttypes.h>
#include <string.h>

#include "base/str.h"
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

static void write_names(const struct logged_build *build, size_t index, struct buf *out)
{
    const struct track_group *group = &build->groups.items[index];
    size_t rank = index == GROUP_QUEUE ? build->groups.count : index;
    buf_printf(out,
               "%s{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%zu,\"tid\":%zu,\"ts\":0,"
               "\"args\":{\"name\":",
               index ? ",\n" : "", index + 1, index + 1);
    text_append_json(out, group->name);
    buf_printf(out,
               "}},\n{\"ph\":\"M\",\"name\":\"process_sort_index\",\"pid\":%zu,\"tid\":%zu,"
               "\"ts\":0,\"args\":{\"sort_index\":%zu}}",
               index + 1, index + 1, rank);
    for (size_t track = 0; track < group->tracks; track++) {
        char name[LIMIT_NAME + 32];
        text_format(name, sizeof name, "%s %s%zu", group->name,
                    index >= GROUP_ORIGIN ? "core " : "", track + 1);
        buf_printf(out,
                   ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%zu,\"tid\":%zu,\"ts\":0,"
                   "\"args\":{\"name\":",
                   index + 1, thread_of(build, index, track));
        text_append_json(out, name);
        buf_printf(out, "}}");
    }
}

static void write_argument(struct buf *out, const char *key, const char *value)
{
    if (!value[0])
        return;
    buf_printf(out, ",\"%s\":", key);
    text_append_json(out, value);
}

static void write_span(const struct logged_build *build, const struct task_span *span,
                       struct buf *out)
{
    const struct logged_task *task = &build->tasks.items[span->task];
    const char *phase = phase_names[span->phase];
    char text[BUILDLOG_TEXT_SIZE];
    if (span->phase == PHASE_RUNNING)
        text_copy(text, sizeof text, task->name);
    else
        text_format(text, sizeof text, "%s: %s",
                    span->phase == PHASE_WASTED ? buildlog_attempt_name(span->ending) : phase,
                    task->name);
    buf_printf(out, ",\n{\"ph\":\"X\",\"cat\":\"%s\",\"name\":", phase);
    text_append_json(out, text);
    buf_printf(out,
               ",\"pid\":%zu,\"tid\":%zu,\"ts\":%" PRIu64 ",\"dur\":%" PRIu64
               ",\"args\":{\"task\":%zu",
               span->group + 1, thread_of(build, span->group, span->track), span->start,
               span->end - span->start, span->task);
    if (span->phase == PHASE_RUNNING || span->phase == PHASE_CACHED) {
        write_argument(out, "file", task->name);
        write_argument(out, "where", buildlog_where_name(task->site));
        write_argument(out, "node", task->node);
        write_argument(out, "reason", task->site == SITE_LOCAL ? task->reason : "");
        write_argument(out, "cache", buildlog_miss_text(task, text));
    }
    if (span->phase == PHASE_RUNNING && span->cpu_ms)
        buf_printf(out, ",\"cpu_ms\":%" PRIu32, span->cpu_ms);
    buf_printf(out, "}}");
}

static void write_counters(const struct time_slice *slice, uint64_t at, struct buf *out)
{
    static const char start[] = ",\n{\"ph\":\"C\",\"pid\":3,\"tid\":3,\"ts\":";
    buf_printf(out,
               "%s%" PRIu64 ",\"name\":\"cores\",\"args\":{\"running\":%.2f,\"transferring\":%.2f,"
               "\"offered\":%.0f}}",
               start, at, slice->tasks[PHASE_RUNNING],
               slice->tasks[PHASE_FETCHING] + slice->tasks[PHASE_RETURNING], slice->cores);
    buf_printf(out,
               "%s%" PRIu64 ",\"name\":\"origin CPU %%\",\"args\":{\"PC\":%.0f,\"node\":%.0f}}",
               start, at, 100 * slice->pc_load, 100 * slice->node_load);
}

void chrome_trace_write_json(const struct logged_build *build, struct buf *out)
{
    struct bottleneck bottleneck;
    char summary[BUILDLOG_TEXT_SIZE];
    bottleneck_find(build, &bottleneck);
    buf_printf(out, "{\"traceEvents\": [\n");
    for (size_t i = 0; i < build->groups.count; i++)
        write_names(build, i, out);
    for (size_t i = 0; i < build->spans.count; i++)
        write_span(build, &build->spans.items[i], out);
    for (size_t i = 0; i < BOTTLENECK_SLICES; i++)
        write_counters(&bottleneck.slices[i], build->length * i / BOTTLENECK_SLICES, out);
    buf_printf(out, "\n], \"displayTimeUnit\": \"ms\", \"otherData\": {\"length_us\": %" PRIu64,
               build->length);
    write_argument(out, "summary", buildlog_summary(build, summary));
    write_argument(out, "folder", build->dir);
    buf_printf(out, ",\"limit\": ");
    bottleneck_write_json(&bottleneck, out);
    buf_printf(out, "}}\n");
}

void chrome_trace_write_page(const struct logged_build *build, struct buf *out)
{
    const char *mark = strstr(trace_page, PAGE_MARK);
    struct buf json = {0};
    chrome_trace_write_json(build, &json);
    buf_append(out, trace_page, (size_t)(mark - trace_page));
    /* Only "<" can end a script element, and in JSON it occurs only within strings. */
    for (const char *at = buf_text(&json); *at;) {
        size_t length = strcspn(at, "<");
        buf_append(out, at, length);
        at += length;
        if (*at) {
            buf_printf(out, "\\u003c");
            at++;
        }
    }
    buf_printf(out, "%s", mark + strlen(PAGE_MARK));
    buf_free(&json);
}
