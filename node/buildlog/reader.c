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

static size_t add_group(struct story *story, const char *name)
{
    struct group group = {0};
    text_copy(group.name, sizeof group.name, name);
    VEC_PUSH(story->groups, group);
    return story->groups.count - 1;
}

static size_t group_of(struct story *story, const wire_value *run)
{
    char name[LIMIT_NAME];
    if (!wire_text(run, "node", name, sizeof name))
        return GROUP_ORIGIN;
    text_make_printable(name);
    for (size_t i = GROUP_ORIGIN + 1; i < story->groups.count; i++)
        if (!strcmp(story->groups.items[i].name, name) || i == LIMIT_MEMBERS)
            return i;
    return add_group(story, name);
}

/* Adds the stretch from where `last` ended, unless it is empty. */
static void extend(struct story *story, struct stretch *last, enum phase phase, uint64_t end)
{
    if (end <= last->end)
        return;
    last->start = last->end;
    last->end = end;
    last->phase = phase;
    VEC_PUSH(story->stretches, *last);
    last->continues = true;
}

/* A lender tells how long it held the task and how much of that it waited for files. The rest of
 * the time between its first word and its last, by the origin's clock, the result was under way. */
static void add_run(struct story *story, const wire_value *run, uint64_t start, uint64_t end)
{
    struct stretch stretch = {.deed = story->deeds.count,
                              .group = group_of(story, run),
                              .end = start,
                              .fate = MIN_OF(wire_uint(run, "fate"), FATE_CANCELLED),
                              .cpu_ms = wire_u32(run, "cpu_ms")};
    uint64_t wall = wire_uint(run, "wall") ? wire_uint(run, "wall") : end - start;
    uint64_t fetch = MIN_OF(wire_uint(run, "fetch"), wall);
    /* Its first word may have been late, so the running time is kept rather than the fetching. */
    uint64_t running = MIN_OF(wall - fetch, end - start);
    fetch = MIN_OF(fetch, end - start - running);
    if (stretch.fate != FATE_USED) {
        extend(story, &stretch, PHASE_WASTED, end);
        return;
    }
    extend(story, &stretch, PHASE_FETCHING, start + fetch);
    extend(story, &stretch, PHASE_RUNNING, start + fetch + running);
    extend(story, &stretch, PHASE_RETURNING, end);
}

static void add_gap(struct story *story, enum phase phase, uint64_t start, uint64_t end)
{
    struct stretch stretch = {.deed = story->deeds.count,
                              .group = phase == PHASE_CACHED ? GROUP_CACHE : GROUP_QUEUE,
                              .end = start};
    extend(story, &stretch, phase, end);
}

static void add_deed(struct story *story, const wire_value *task)
{
    const wire_value *runs = wire_get(task, "runs");
    struct deed deed = {.path = copy_text(task, "path"),
                        .node = copy_text(task, "node"),
                        .reason = copy_text(task, "reason"),
                        .detail = copy_text(task, "detail"),
                        .uncached = copy_text(task, "uncached"),
                        .start = MIN_OF(wire_uint(task, "start"), LATEST_US),
                        .asked = MIN_OF(wire_uint(task, "asked"), LATEST_US),
                        .site = wire_uint(task, "site") % SITE_COUNT,
                        .miss = wire_uint(task, "miss") % MISS_COUNT,
                        .reason_code = wire_uint(task, "reason_code") % REASON_COUNT,
                        .could_travel = wire_bool(task, "travels")};
    deed.end = clamp(wire_uint(task, "end"), deed.start + 1, LATEST_US + 1);
    if (!deed.node[0]) {
        free(deed.node);
        deed.node = mem_copy_text(story->groups.items[GROUP_ORIGIN].name);
    }
    uint64_t reached = deed.start;
    for (size_t i = 0; i < MIN_OF(wire_count(runs), LIMIT_LOGBOOK_RUNS); i++) {
        const wire_value *run = wire_at(runs, i);
        uint64_t start = clamp(wire_uint(run, "start"), deed.start, deed.end);
        uint64_t end = clamp(wire_uint(run, "end"), start, deed.end);
        add_gap(story, PHASE_WAITING, reached, start);
        add_run(story, run, start, end);
        reached = MAX_OF(reached, end);
    }
    if (deed.site == SITE_CACHE)
        add_gap(story, PHASE_CACHED, MIN_OF(reached, deed.end - 1), deed.end);
    else if (deed.site == SITE_NOWHERE)
        add_gap(story, PHASE_WAITING, reached, deed.end);
    story->length = MAX_OF(story->length, MAX_OF(deed.end, deed.asked));
    VEC_PUSH(story->deeds, deed);
}

static int begin_story(struct story *story, const wire_value *build, struct err *err)
{
    uint64_t version = wire_uint(build, "v");
    if (wire_type(build) != LOGBOOK_BUILD || !version || version > LOGBOOK_VERSION)
        return err_set(err, "the record of the last build is of another version; build again");
    char *node = copy_text(build, "node");
    add_group(story, "waiting");
    add_group(story, "cache");
    add_group(story, node);
    free(node);
    wire_text(build, "folder", story->dir, sizeof story->dir);
    story->date = MIN_OF(wire_uint(build, "date"), (uint64_t)1 << 36);
    story->cpus = (uint32_t)clamp(wire_uint(build, "cpus"), 1, LIMIT_SLOTS);
    return 0;
}

static int take(struct story *story, const wire_value *message, struct err *err)
{
    if (!story->groups.count)
        return begin_story(story, message, err);
    if (wire_type(message) == LOGBOOK_TASK)
        add_deed(story, message);
    if (wire_type(message) == LOGBOOK_SAMPLE) {
        struct sample sample = {wire_uint(message, "at"), wire_u32(message, "cores"),
                                wire_uint(message, "node_us"), wire_uint(message, "pc_busy"),
                                wire_uint(message, "pc_total")};
        VEC_PUSH(story->samples, sample);
    }
    story->is_cut |= wire_type(message) == LOGBOOK_FULL;
    return 0;
}

/* Files are named from the deepest directory that holds them all. */
static void shorten_names(struct story *story)
{
    const char *first = NULL;
    size_t common = 0;
    for (size_t i = 0; i < story->deeds.count; i++) {
        const char *path = story->deeds.items[i].path;
        if (path[0] == '/' && !first)
            common = strlen(first = path);
        while (path[0] == '/' && (first[common - 1] != '/' || strncmp(first, path, common) != 0))
            common--;
    }
    for (size_t i = 0; i < story->deeds.count; i++) {
        struct deed *deed = &story->deeds.items[i];
        deed->name = deed->path + (deed->path[0] == '/' && common > 1 ? common : 0);
    }
}

int story_parse(struct story *story, struct span bytes, struct err *err)
{
    struct span frame;
    for (int found; (found = frame_take(&bytes, MIB, &frame, err));) {
        struct wire_doc doc;
        if (found < 0 || wire_parse(&doc, frame, err))
            return err_wrap(err, "the record of the last build is damaged");
        int status = take(story, &doc.root, err);
        wire_doc_free(&doc);
        if (status)
            return -1;
    }
    if (!story->deeds.count)
        return err_set(err, "no task of the last build has ended yet");
    shorten_names(story);
    story_lay_tracks(story);
    return 0;
}

/* A node that has answered has also seen the end of every command that ended before. */
static void let_node_catch_up(void)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    control_begin(&request, CONTROL_STATUS);
    if (!control_call(buf_span(&request), &bytes, &reply, NULL))
        wire_doc_free(&reply);
    buf_free(&request);
    buf_free(&bytes);
}

static int read_record(struct buf *bytes, struct err *err)
{
    struct dirs dirs;
    int dir = dirs_find_local(&dirs, err) ? -1 : dirs_open_private(dirs.local, err);
    if (dir < 0)
        return -1;
    close(dir);
    char *path = path_join(dirs.local, LOGBOOK_DIR "/" LOGBOOK_FILE);
    int status = file_read(path, LIMIT_LOGBOOK, bytes, err);
    free(path);
    return status;
}

int story_load(struct story *story, struct err *err)
{
    struct buf bytes = {0};
    let_node_catch_up();
    int status = read_record(&bytes, err);
    if (status && err->number == ENOENT)
        err_set(err, "no build has been recorded on this PC; run `mesh up`, then build");
    status = status ? status : story_parse(story, buf_span(&bytes), err);
    buf_free(&bytes);
    return status;
}

void story_free(struct story *story)
{
    for (size_t i = 0; i < story->deeds.count; i++) {
        const struct deed *deed = &story->deeds.items[i];
        free(deed->path);
        free(deed->node);
        free(deed->reason);
        free(deed->detail);
        free(deed->uncached);
    }
    free(story->deeds.items);
    free(story->groups.items);
    free(story->stretches.items);
    free(story->samples.items);
}
