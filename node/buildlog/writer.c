/* The record's file, and where one build ends and the next begins. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/frame.h"
#include "base/log.h"
#include "base/path.h"
#include "node/buildlog/state.h"
#include "node/io/exit_watch.h"
#include "node/preload/environment.h"

#define SAMPLE_US 200000
#define MOST_EARLIER 16

struct buildlog *buildlog_open(struct origin *origin, const char *local_dir)
{
    struct buildlog *buildlog = mem_new(sizeof *buildlog);
    buildlog->origin = origin;
    buildlog->dir = path_join(local_dir, BUILDLOG_DIR);
    buildlog->history = input_history_open(buildlog->dir);
    buildlog->fd = -1;
    return buildlog;
}

static void stop_writing(struct buildlog *buildlog)
{
    if (buildlog->fd >= 0)
        close(buildlog->fd);
    buildlog->fd = -1;
}

void buildlog_close(struct buildlog *buildlog)
{
    for (struct buildlog_task *entry = LIST_FIRST(&buildlog->watched), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        exit_watch_cancel(entry->watch);
        buildlog_file(entry);
    }
    stop_writing(buildlog);
    input_history_close(buildlog->history);
    strings_free(&buildlog->earlier);
    buf_free(&buildlog->message);
    buf_free(&buildlog->frame);
    free(buildlog->mark);
    free(buildlog->dir);
    free(buildlog);
}

static struct wire_out begin(struct buildlog *buildlog, enum buildlog_message type)
{
    buildlog->message.size = 0;
    return wire_begin_message(&buildlog->message, type);
}

static void append(struct buildlog *buildlog)
{
    bool is_full = buildlog->size + buildlog->message.size + KIB > LIMIT_BUILDLOG;
    if (buildlog->fd < 0)
        return;
    if (is_full)
        begin(buildlog, BUILDLOG_FULL);
    buildlog->frame.size = 0;
    frame_append(&buildlog->frame, buf_span(&buildlog->message));
    buildlog->size += buildlog->frame.size;
    if (file_write_fd(buildlog->fd, buf_span(&buildlog->frame), NULL) || is_full)
        stop_writing(buildlog);
}

static void put_pc_load(struct wire_out *out)
{
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        FIELDS = 8
    };
    char line[256], *at = line + strlen("cpu");
    uint64_t total = 0, busy = 0;
    if (!file_read_line("/proc/stat", line, sizeof line) || !text_starts_with(line, "cpu "))
        return;
    for (int field = 0; field < FIELDS; field++) {
        uint64_t ticks = strtoull(at, &at, 10);
        total += ticks;
        busy += field == IDLE || field == IO_WAIT ? 0 : ticks;
    }
    wire_put_uint(out, "pc_busy", busy);
    wire_put_uint(out, "pc_total", total);
}

static void sample(struct buildlog *buildlog, uint64_t now)
{
    const struct origin *origin = buildlog->origin;
    uint64_t cores = (uint64_t)origin->options.slots + dispatch_lent_cores(&origin->dispatch);
    struct wire_out out = begin(buildlog, BUILDLOG_SAMPLE);
    wire_put_uint(&out, "at", now - buildlog->began_at);
    wire_put_uint(&out, "cores", cores);
    wire_put_uint(&out, "node_us", (uint64_t)clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / 1000);
    put_pc_load(&out);
    append(buildlog);
    buildlog->sampled_at = now;
}

static void note_activity(struct buildlog *buildlog, uint64_t now)
{
    buildlog->active_at = now;
    if (now - buildlog->sampled_at >= SAMPLE_US)
        sample(buildlog, now);
}

static void create_file(struct buildlog *buildlog)
{
    char *path = path_join(buildlog->dir, BUILDLOG_FILE);
    stop_writing(buildlog);
    file_make_dirs(buildlog->dir, 0700, NULL);
    /* A new file, since somebody may be reading the old one. */
    unlink(path);
    buildlog->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (buildlog->fd < 0)
        log_info("this build is not recorded: cannot create %s", path);
    buildlog->size = 0;
    free(path);
}

static void begin_build(struct buildlog *buildlog, const char *mark, const char *dir, uint64_t now)
{
    if (buildlog->earlier.count == MOST_EARLIER)
        strings_free(&buildlog->earlier);
    if (buildlog->mark)
        strings_adopt(&buildlog->earlier, buildlog->mark);
    buildlog->mark = mark ? mem_copy_text(mark) : NULL;
    buildlog->build++;
    buildlog->began_at = now;
    buildlog->in_flight = 0;
    create_file(buildlog);
    struct wire_out out = begin(buildlog, BUILDLOG_BUILD);
    wire_put_uint(&out, "v", BUILDLOG_VERSION);
    wire_put_uint(&out, "date", (uint64_t)time(NULL));
    wire_put_text(&out, "node", buildlog->origin->options.credentials->name);
    wire_put_uint(&out, "cpus", buildlog->origin->options.cpus);
    wire_put_text(&out, "folder", dir);
    append(buildlog);
    sample(buildlog, now);
}

static bool continues(const struct buildlog *buildlog, const char *mark, uint64_t now)
{
    if (mark)
        return buildlog->mark && !strcmp(mark, buildlog->mark);
    /* An editor's compile must not wipe out a build that is still running. */
    if (buildlog->mark)
        return !access(buildlog->mark, F_OK);
    return buildlog->build &&
           (buildlog->in_flight || now - buildlog->active_at < BUILDLOG_GAP_SECONDS * 1000000ULL);
}

uint64_t buildlog_join(struct buildlog *buildlog, const struct task *task, bool may_begin)
{
    const char *mark = strings_value(&task->env, ENV_BUILD_REPORT);
    uint64_t now = clock_us();
    if (!continues(buildlog, mark, now)) {
        if (!may_begin || (mark && strings_contain(&buildlog->earlier, mark)))
            return 0;
        begin_build(buildlog, mark, task->cwd, now);
    }
    buildlog->in_flight++;
    note_activity(buildlog, now);
    return buildlog->build;
}

static void put_text(struct wire_out *out, const char *key, const char *text)
{
    if (text && text[0])
        wire_put_text(out, key, text);
}

static void write_entry(struct buildlog *buildlog, const struct buildlog_task *entry, uint64_t now)
{
    struct wire_out out = begin(buildlog, BUILDLOG_TASK);
    wire_put_text(&out, "path", entry->path);
    wire_put_uint(&out, "start", entry->start - buildlog->began_at);
    wire_put_uint(&out, "end", now - buildlog->began_at);
    if (entry->asked_at)
        wire_put_uint(&out, "asked", entry->asked_at - buildlog->began_at);
    wire_put_uint(&out, "site", entry->site);
    wire_put_uint(&out, "miss", entry->miss);
    wire_put_bool(&out, "travels", entry->could_run_remotely);
    put_text(&out, "node", entry->node);
    wire_put_uint(&out, "reason_code", entry->reason_code);
    put_text(&out, "reason", entry->reason);
    put_text(&out, "detail", entry->detail);
    put_text(&out, "uncached", entry->uncached);
    struct wire_out runs = wire_put_array(&out, "runs");
    for (size_t i = 0; i < entry->attempts.count; i++) {
        const struct task_attempt *attempt = &entry->attempts.items[i];
        struct wire_out run = wire_put_map(&runs, NULL);
        put_text(&run, "node", attempt->node);
        wire_put_uint(&run, "start", attempt->start - buildlog->began_at);
        wire_put_uint(&run, "end", (attempt->end ? attempt->end : now) - buildlog->began_at);
        wire_put_uint(&run, "fate", attempt->ending);
        wire_put_uint(&run, "fetch", attempt->fetch_us);
        wire_put_uint(&run, "wall", attempt->wall_us);
        wire_put_uint(&run, "cpu_ms", attempt->cpu_ms);
    }
    append(buildlog);
}

void buildlog_file(struct buildlog_task *entry)
{
    struct buildlog *buildlog = entry->buildlog;
    if (entry->build == buildlog->build) {
        uint64_t now = clock_us();
        write_entry(buildlog, entry, entry->held_at ? entry->held_at : now);
        note_activity(buildlog, now);
    }
    buildlog_discard(entry);
}

void buildlog_discard(struct buildlog_task *entry)
{
    entry->buildlog->in_flight -= entry->build == entry->buildlog->build;
    free(entry->path);
    free(entry->node);
    free(entry->reason);
    free(entry->detail);
    free(entry->uncached);
    free(entry->attempts.items);
    free(entry);
}

void buildlog_set_text(char **field, const char *text)
{
    free(*field);
    *field = mem_copy_bytes(text, strnlen(text, LIMIT_PATH));
}
