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

struct logbook *logbook_open(struct origin *origin, const char *local_dir)
{
    struct logbook *logbook = mem_new(sizeof *logbook);
    logbook->origin = origin;
    logbook->dir = path_join(local_dir, LOGBOOK_DIR);
    logbook->notes = notes_open(logbook->dir);
    logbook->fd = -1;
    return logbook;
}

static void stop_writing(struct logbook *logbook)
{
    if (logbook->fd >= 0)
        close(logbook->fd);
    logbook->fd = -1;
}

void logbook_close(struct logbook *logbook)
{
    for (struct log_entry *entry = LIST_FIRST(&logbook->watched), *next; entry; entry = next) {
        next = LIST_NEXT(entry, link);
        exit_watch_cancel(entry->watch);
        logbook_file(entry);
    }
    stop_writing(logbook);
    notes_close(logbook->notes);
    strings_free(&logbook->earlier);
    buf_free(&logbook->message);
    buf_free(&logbook->frame);
    free(logbook->mark);
    free(logbook->dir);
    free(logbook);
}

static struct wire_out begin(struct logbook *logbook, enum logbook_message type)
{
    logbook->message.size = 0;
    return wire_begin_message(&logbook->message, type);
}

static void append(struct logbook *logbook)
{
    bool is_full = logbook->size + logbook->message.size + KIB > LIMIT_LOGBOOK;
    if (logbook->fd < 0)
        return;
    if (is_full)
        begin(logbook, LOGBOOK_FULL);
    logbook->frame.size = 0;
    frame_append(&logbook->frame, buf_span(&logbook->message));
    logbook->size += logbook->frame.size;
    if (file_write_fd(logbook->fd, buf_span(&logbook->frame), NULL) || is_full)
        stop_writing(logbook);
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

static void sample(struct logbook *logbook, uint64_t now)
{
    const struct origin *origin = logbook->origin;
    uint64_t cores = (uint64_t)origin->options.slots + dispatch_lent_cores(&origin->dispatch);
    struct wire_out out = begin(logbook, LOGBOOK_SAMPLE);
    wire_put_uint(&out, "at", now - logbook->began_at);
    wire_put_uint(&out, "cores", cores);
    wire_put_uint(&out, "node_us", (uint64_t)clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / 1000);
    put_pc_load(&out);
    append(logbook);
    logbook->sampled_at = now;
}

static void note_activity(struct logbook *logbook, uint64_t now)
{
    logbook->active_at = now;
    if (now - logbook->sampled_at >= SAMPLE_US)
        sample(logbook, now);
}

static void create_file(struct logbook *logbook)
{
    char *path = path_join(logbook->dir, LOGBOOK_FILE);
    stop_writing(logbook);
    file_make_dirs(logbook->dir, 0700, NULL);
    /* A new file, since somebody may be reading the old one. */
    unlink(path);
    logbook->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (logbook->fd < 0)
        log_info("this build is not recorded: cannot create %s", path);
    logbook->size = 0;
    free(path);
}

static void begin_build(struct logbook *logbook, const char *mark, const char *dir, uint64_t now)
{
    if (logbook->earlier.count == MOST_EARLIER)
        strings_free(&logbook->earlier);
    if (logbook->mark)
        strings_adopt(&logbook->earlier, logbook->mark);
    logbook->mark = mark ? mem_copy_text(mark) : NULL;
    logbook->build++;
    logbook->began_at = now;
    logbook->in_flight = 0;
    create_file(logbook);
    struct wire_out out = begin(logbook, LOGBOOK_BUILD);
    wire_put_uint(&out, "v", LOGBOOK_VERSION);
    wire_put_uint(&out, "date", (uint64_t)time(NULL));
    wire_put_text(&out, "node", logbook->origin->options.credentials->name);
    wire_put_uint(&out, "cpus", logbook->origin->options.cpus);
    wire_put_text(&out, "folder", dir);
    append(logbook);
    sample(logbook, now);
}

static bool continues(const struct logbook *logbook, const char *mark, uint64_t now)
{
    if (mark)
        return logbook->mark && !strcmp(mark, logbook->mark);
    /* An editor's compile must not wipe out a build that is still running. */
    if (logbook->mark)
        return !access(logbook->mark, F_OK);
    return logbook->build &&
           (logbook->in_flight || now - logbook->active_at < LOGBOOK_GAP_SECONDS * 1000000ULL);
}

uint64_t logbook_join(struct logbook *logbook, const struct task *task, bool may_begin)
{
    const char *mark = strings_value(&task->env, ENV_BUILD_REPORT);
    uint64_t now = clock_us();
    if (!continues(logbook, mark, now)) {
        if (!may_begin || (mark && strings_contain(&logbook->earlier, mark)))
            return 0;
        begin_build(logbook, mark, task->cwd, now);
    }
    logbook->in_flight++;
    note_activity(logbook, now);
    return logbook->build;
}

static void put_text(struct wire_out *out, const char *key, const char *text)
{
    if (text && text[0])
        wire_put_text(out, key, text);
}

static void write_entry(struct logbook *logbook, const struct log_entry *entry, uint64_t now)
{
    struct wire_out out = begin(logbook, LOGBOOK_TASK);
    wire_put_text(&out, "path", entry->path);
    wire_put_uint(&out, "start", entry->start - logbook->began_at);
    wire_put_uint(&out, "end", now - logbook->began_at);
    if (entry->asked_at)
        wire_put_uint(&out, "asked", entry->asked_at - logbook->began_at);
    wire_put_uint(&out, "site", entry->site);
    wire_put_uint(&out, "miss", entry->miss);
    wire_put_bool(&out, "travels", entry->could_travel);
    put_text(&out, "node", entry->node);
    wire_put_uint(&out, "reason_code", entry->reason_code);
    put_text(&out, "reason", entry->reason);
    put_text(&out, "detail", entry->detail);
    put_text(&out, "uncached", entry->uncached);
    struct wire_out runs = wire_put_array(&out, "runs");
    for (size_t i = 0; i < entry->stints.count; i++) {
        const struct stint *stint = &entry->stints.items[i];
        struct wire_out run = wire_put_map(&runs, NULL);
        put_text(&run, "node", stint->node);
        wire_put_uint(&run, "start", stint->start - logbook->began_at);
        wire_put_uint(&run, "end", (stint->end ? stint->end : now) - logbook->began_at);
        wire_put_uint(&run, "fate", stint->fate);
        wire_put_uint(&run, "fetch", stint->fetch_us);
        wire_put_uint(&run, "wall", stint->wall_us);
        wire_put_uint(&run, "cpu_ms", stint->cpu_ms);
    }
    append(logbook);
}

void logbook_file(struct log_entry *entry)
{
    struct logbook *logbook = entry->logbook;
    if (entry->build == logbook->build) {
        uint64_t now = clock_us();
        write_entry(logbook, entry, entry->held_at ? entry->held_at : now);
        note_activity(logbook, now);
    }
    logbook_discard(entry);
}

void logbook_discard(struct log_entry *entry)
{
    entry->logbook->in_flight -= entry->build == entry->logbook->build;
    free(entry->path);
    free(entry->node);
    free(entry->reason);
    free(entry->detail);
    free(entry->uncached);
    free(entry->stints.items);
    free(entry);
}

void logbook_set_text(char **field, const char *text)
{
    free(*field);
    *field = mem_copy_bytes(text, strnlen(text, LIMIT_PATH));
}
