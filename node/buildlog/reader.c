#include "node/buildlog/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

static char *copy_text(const wire_value *map, const char *key)
{
    char text[2 * LIMIT_PATH];
    wire_text(map, key, text, sizeof text);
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

static size_t group_of(struct logged_build *build, const wire_value *run)
{
    char name[LIMIT_NAME];
    if (!wire_text(run, "node", name, sizeof name))
        return GROUP_ORIGIN;
    text_make_printable(name);
    for (size_t i = GROUP_ORIGIN + 1; i < build->groups.count; i++)
        if (!strcmp(build->groups.items[i].name, name) || i == LIMIT_MEMBERS)
            return i;
    return add_group(build, name);
}

/* Adds the stretch from where `last` ended, unless it is empty. */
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
static void add_run(struct logged_build *build, const wire_value *run, uint64_t start, uint64_t end)
{
    struct task_span span = {.task = build->tasks.count,
                             .group = group_of(build, run),
                             .end = start,
                             .ending = MIN_OF(wire_uint(run, "fate"), ATTEMPT_CANCELLED),
                             .cpu_ms = wire_u32(run, "cpu_ms")};
    uint64_t wall = wire_uint(run, "wall") ? wire_uint(run, "wall") : end - start;
    uint64_t fetch = MIN_OF(wire_uint(run, "fetch"), wall);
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
    const wire_value *runs = wire_get(map, "runs");
    struct logged_task task = {.path = copy_text(map, "path"),
                               .node = copy_text(map, "node"),
                               .reason = copy_text(map, "reason"),
                               .detail = copy_text(map, "detail"),
                               .uncached = copy_text(map, "uncached"),
                               .start = MIN_OF(wire_uint(map, "start"), LATEST_US),
                               .asked = MIN_OF(wire_uint(map, "asked"), LATEST_US),
                               .site = wire_uint(map, "site") % SITE_COUNT,
                               .miss = wire_uint(map, "miss") % MISS_COUNT,
                               .reason_code = wire_uint(map, "reason_code") % REASON_COUNT,
                               .could_run_remotely = wire_bool(map, "travels")};
    task.end = clamp(wire_uint(map, "end"), task.start + 1, LATEST_US + 1);
    if (!task.node[0]) {
        free(task.node);
        task.node = mem_copy_text(build->groups.items[GROUP_ORIGIN].name);
    }
    uint64_t reached = task.start;
    for (size_t i = 0; i < MIN_OF(wire_count(runs), LIMIT_BUILDLOG_RUNS); i++) {
        const wire_value *run = wire_at(runs, i);
        uint64_t start = clamp(wire_uint(run, "start"), task.start, task.end);
        uint64_t end = clamp(wire_uint(run, "end"), start, task.end);
        add_gap(build, PHASE_WAITING, reached, start);
        add_run(build, run, start, end);
        reached = MAX_OF(reached, end);
    }
    if (task.site == SITE_CACHE)
        add_gap(build, PHASE_CACHED, MIN_OF(reached, task.end - 1), task.end);
    else if (task.site == SITE_NOWHERE)
        add_gap(build, PHASE_WAITING, reached, task.end);
    build->length = MAX_OF(build->length, MAX_OF(task.end, task.asked));
    VEC_PUSH(build->tasks, task);
}

static int begin_build(struct logged_build *build, const wire_value *header, struct err *err)
{
    uint64_t version = wire_uint(header, "v");
    if (wire_type(header) != BUILDLOG_BUILD || !version || version > BUILDLOG_VERSION)
        return err_set(err, "the record of the last build is of another version; build again");
    char *node = copy_text(header, "node");
    add_group(build, "waiting");
    add_group(build, "cache");
    add_group(build, node);
    free(node);
    wire_text(header, "folder", build->dir, sizeof build->dir);
    build->date = MIN_OF(wire_uint(header, "date"), (uint64_t)1 << 36);
    build->cpus = (uint32_t)clamp(wire_uint(header, "cpus"), 1, LIMIT_SLOTS);
    return 0;
}

static int take(struct logged_build *build, const wire_value *message, struct err *err)
{
    if (!build->groups.count)
        return begin_build(build, message, err);
    if (wire_type(message) == BUILDLOG_TASK)
        add_task(build, message);
    if (wire_type(message) == BUILDLOG_SAMPLE) {
        struct load_sample sample = {wire_uint(message, "at"), wire_u32(message, "cores"),
                                     wire_uint(message, "node_us"), wire_uint(message, "pc_busy"),
                                     wire_uint(message, "pc_total")};
        VEC_PUSH(build->samples, sample);
    }
    build->is_cut |= wire_type(message) == BUILDLOG_FULL;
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

int buildlog_parse(struct logged_build *build, struct span bytes, struct err *err)
{
    struct span frame;
    for (int found; (found = frame_take(&bytes, MIB, &frame, err));) {
        struct wire_doc doc;
        if (found < 0 || wire_parse(&doc, frame, err))
            return err_wrap(err, "the record of the last build is damaged");
        int status = take(build, &doc.root, err);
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

static int read_record(struct buf *bytes, struct err *err)
{
    struct paths dirs;
    int dir = paths_find_local(&dirs, err) ? -1 : paths_open_private(dirs.local, err);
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
    int status = read_record(&bytes, err);
    if (status && err->number == ENOENT)
        err_set(err, "no build has been recorded on this PC; run `mesh up`, then build");
    status = status ? status : buildlog_parse(build, buf_span(&bytes), err);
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
