#include "node/buildlog/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/frame.h"
#include "base/path.h"
#include "node/control/client.h"
#include "node/host/paths.h"
#include "node/proto/control.h"

/* About a year: it keeps sums of times far from overflowing. */
#define LATEST_US ((uint64_t)1 << 45)

static uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return MAX_OF(least, MIN_OF(value, most));
}

static char *copy_text(struct span bytes)
{
    char text[2 * LIMIT_PATH];
    span_to_text(bytes, text, sizeof text);
    text_make_printable(text);
    return mem_copy_text(text);
}

static size_t add_group(struct logged_build *build, const char *name)
{
    struct track_group group = {0};
    text_copy(group.name, sizeof group.name, name);
    VEC_PUSH(build->groups, group);
    return build->groups.count - 1;
}

static size_t group_of(struct logged_build *build, const char *node)
{
    if (!node[0])
        return GROUP_ORIGIN;
    for (size_t i = GROUP_ORIGIN + 1; i < build->groups.count; i++)
        if (!strcmp(build->groups.items[i].name, node) || i == LIMIT_MEMBERS)
            return i;
    return add_group(build, node);
}

/* Adds the span from where `last` ended, unless it is empty. */
static void extend(struct logged_build *build, struct task_span *last, enum task_phase phase,
                   uint64_t end)
{
    if (end <= last->end)
        return;
    last->start = last->end;
    last->end = end;
    last->phase = phase;
    VEC_PUSH(build->spans, *last);
    last->continues = true;
}

/* A lender tells how long it held the task and how much of that it waited for files. The rest of
 * the time between its first word and its last, by the origin's clock, the result was under way. */
static void add_run(struct logged_build *build, const struct buildlog_attempt *run, uint64_t start,
                    uint64_t end)
{
    struct task_span span = {.task = build->tasks.count,
                             .group = group_of(build, run->node),
                             .end = start,
                             .ending = run->fate,
                             .cpu_ms = run->cpu_ms};
    uint64_t wall = run->wall ? run->wall : end - start;
    uint64_t fetch = MIN_OF(run->fetch, wall);
    /* Its first word may have been late, so the running time is kept rather than the fetching. */
    uint64_t running = MIN_OF(wall - fetch, end - start);
    fetch = MIN_OF(fetch, end - start - running);
    if (span.ending != ATTEMPT_USED) {
        extend(build, &span, PHASE_WASTED, end);
        return;
    }
    extend(build, &span, PHASE_FETCHING, start + fetch);
    extend(build, &span, PHASE_RUNNING, start + fetch + running);
    extend(build, &span, PHASE_RETURNING, end);
}

static void add_gap(struct logged_build *build, enum task_phase phase, uint64_t start, uint64_t end)
{
    struct task_span span = {.task = build->tasks.count,
                             .group = phase == PHASE_CACHED ? GROUP_CACHE : GROUP_QUEUE,
                             .end = start};
    extend(build, &span, phase, end);
}

static void add_task(struct logged_build *build, const wire_value *map)
{
    struct buildlog_record record = WIRE_READ(buildlog_record, map);
    struct logged_task task = {.path = copy_text(record.path),
                               .node = copy_text(record.node),
                               .reason = copy_text(record.reason),
                               .detail = copy_text(record.detail),
                               .uncached = copy_text(record.uncached),
                               .start = MIN_OF(record.start, LATEST_US),
                               .asked = MIN_OF(record.asked, LATEST_US),
                               .where = (record.site + WHERE_COUNT - 1) % WHERE_COUNT,
                               .miss = record.miss % MISS_COUNT,
                               .reason_code = record.reason_code % REASON_COUNT,
                               .could_run_remotely = record.travels};
    task.end = clamp(record.end, task.start + 1, LATEST_US + 1);
    if (!task.node[0]) {
        free(task.node);
        task.node = mem_copy_text(build->groups.items[GROUP_ORIGIN].name);
    }
    uint64_t reached = task.start;
    for (size_t i = 0; i < MIN_OF(wire_count(record.runs), LIMIT_BUILDLOG_RUNS); i++) {
        struct buildlog_attempt run = WIRE_READ(buildlog_attempt, wire_at(record.runs, i));
        uint64_t start = clamp(run.start, task.start, task.end);
        uint64_t end = clamp(run.end, start, task.end);
        add_gap(build, PHASE_WAITING, reached, start);
        add_run(build, &run, start, end);
        reached = MAX_OF(reached, end);
    }
    if (task.where == WHERE_CACHE)
        add_gap(build, PHASE_CACHED, MIN_OF(reached, task.end - 1), task.end);
    else if (task.where == WHERE_NOWHERE || !wire_count(record.runs))
        add_gap(build, PHASE_WAITING, reached, task.end);
    build->length = MAX_OF(build->length, MAX_OF(task.end, task.asked));
    VEC_PUSH(build->tasks, task);
}

static int begin_build(struct logged_build *build, const wire_value *message, struct err *err)
{
    struct buildlog_header header = WIRE_READ(buildlog_header, message);
    if (wire_type(message) != BUILDLOG_BUILD || !header.v || header.v > BUILDLOG_VERSION)
        return err_set(err, "the log of the last build is of another version; build again");
    char *node = copy_text(header.node);
    add_group(build, "waiting");
    add_group(build, "cache");
    add_group(build, node);
    free(node);
    span_to_text(header.folder, build->dir, sizeof build->dir);
    build->date = MIN_OF(header.date, (uint64_t)1 << 36);
    build->cpus = (uint32_t)clamp(header.cpus, 1, LIMIT_SLOTS);
    return 0;
}

/* Files are named from the deepest directory that holds them all. */
static void shorten_names(struct logged_build *build)
{
    const char *first = NULL;
    size_t common = 0;
    for (size_t i = 0; i < build->tasks.count; i++) {
        const char *path = build->tasks.items[i].path;
        if (path[0] == '/' && !first)
            common = strlen(first = path);
        while (path[0] == '/' && (first[common - 1] != '/' || strncmp(first, path, common) != 0))
            common--;
    }
    for (size_t i = 0; i < build->tasks.count; i++) {
        struct logged_task *task = &build->tasks.items[i];
        task->name = task->path + (task->path[0] == '/' && common > 1 ? common : 0);
    }
}

/* Spans that stay together. */
struct span_run {
    struct task_span *first, *last;
};

static int compare_runs(const void *left, const void *right)
{
    const struct task_span *a = ((const struct span_run *)left)->first;
    const struct task_span *b = ((const struct span_run *)right)->first;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

/* Gives each span the first free track of its group, so that none overlap and a PC has as many
 * tracks as it ran tasks at once. */
static void assign_tracks(struct logged_build *build)
{
    struct span_run *runs = mem_resize(NULL, build->spans.count + 1, sizeof *runs);
    uint64_t *free_at = mem_resize(NULL, build->spans.count + 1, sizeof *free_at);
    size_t count = 0;
    for (size_t i = 0; i < build->spans.count; i++) {
        struct task_span *span = &build->spans.items[i];
        if (!span->continues || !count)
            runs[count++].first = span;
        runs[count - 1].last = span;
    }
    qsort(runs, count, sizeof *runs, compare_runs);
    for (const struct span_run *run = runs; run < runs + count; run++) {
        struct track_group *group = &build->groups.items[run->first->group];
        size_t track = 0;
        /* NOLINTNEXTLINE(*UndefinedBinaryOperatorResult): a group starts with no tracks */
        while (track < group->tracks && free_at[track] > run->first->start)
            track++;
        group->tracks = MAX_OF(group->tracks, track + 1);
        free_at[track] = run->last->end;
        for (struct task_span *span = run->first; span <= run->last; span++)
            span->track = track;
    }
    free(free_at);
    free(runs);
}

int buildlog_parse(struct logged_build *build, struct span bytes, struct err *err)
{
    struct span frame;
    for (int found; (found = frame_take(&bytes, MIB, &frame, err));) {
        struct wire_doc doc;
        if (found < 0 || wire_parse(&doc, frame, err))
            return err_wrap(err, "the log of the last build is damaged");
        int status = 0;
        if (!build->groups.count)
            status = begin_build(build, &doc.root, err);
        else if (wire_type(&doc.root) == BUILDLOG_TASK)
            add_task(build, &doc.root);
        else if (wire_type(&doc.root) == BUILDLOG_SAMPLE)
            VEC_PUSH(build->samples, WIRE_READ(buildlog_sample, &doc.root));
        else if (wire_type(&doc.root) == BUILDLOG_FULL)
            build->is_cut = true;
        wire_doc_free(&doc);
        if (status)
            return -1;
    }
    if (!build->tasks.count)
        return err_set(err, "no task of the last build has ended yet");
    shorten_names(build);
    assign_tracks(build);
    return 0;
}

static int64_t time_of_log(const char *local_dir)
{
    struct stat about;
    char *path = path_join(local_dir, BUILDLOG_DIR "/" BUILDLOG_FILE);
    int64_t time = stat(path, &about) ? 0 : clock_nanoseconds(about.st_mtim);
    free(path);
    return time;
}

static int read_log(struct buf *bytes, struct err *err)
{
    struct paths dirs;
    if (paths_find_local(&dirs, err))
        return -1;
    /* The last build may have been in a container that shares these directories. */
    char *parent = path_parent(dirs.local), *inner = path_join(parent, PATHS_CONTAINER_LOCAL);
    if (time_of_log(inner) > time_of_log(dirs.local))
        text_copy(dirs.local, sizeof dirs.local, inner);
    free(inner);
    free(parent);
    int dir = paths_open_private(dirs.local, err);
    if (dir < 0)
        return -1;
    close(dir);
    char *path = path_join(dirs.local, BUILDLOG_DIR "/" BUILDLOG_FILE);
    int status = file_read(path, LIMIT_BUILDLOG, bytes, err);
    free(path);
    return status;
}

int buildlog_load(struct logged_build *build, struct err *err)
{
    struct buf bytes = {0};
    /* A node that has answered has also seen the end of every command that ended before. */
    control_notify(CONTROL_STATUS);
    int status = read_log(&bytes, err);
    if (!status)
        status = buildlog_parse(build, buf_span(&bytes), err);
    else if (err->number == ENOENT)
        err_set(err, "no build has been recorded on this PC; run `mesh up`, then build");
    buf_free(&bytes);
    return status;
}

void logged_build_free(struct logged_build *build)
{
    for (size_t i = 0; i < build->tasks.count; i++) {
        const struct logged_task *task = &build->tasks.items[i];
        free(task->path);
        free(task->node);
        free(task->reason);
        free(task->detail);
        free(task->uncached);
    }
    free(build->tasks.items);
    free(build->groups.items);
    free(build->spans.items);
    free(build->samples.items);
}
