#include "node/buildlog/writer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/frame.h"
#include "base/log.h"
#include "base/path.h"
#include "node/preload/environment.h"
#include "toolchain/compiler/compiler.h"

#define SAMPLE_US 200000
#define MOST_EARLIER 16

struct buildlog {
    struct buildlog_options options;
    char *dir;
    struct input_history *history;
    int fd; /* -1 before the first build, and once the log is full */
    size_t size;
    struct buf message, frame;

    uint64_t build; /* counts them */
    uint64_t began_at, active_at, sampled_at;
    size_t in_flight;
    char *mark;             /* the report file of this `mesh build`, or NULL */
    struct strings earlier; /* those of the last few, which may still be running */
};

struct logged_attempt {
    uint64_t lease;                 /* 0 if it is local */
    struct buildlog_attempt record; /* its `end` is 0 while it runs */
};

/* A task in flight. Its times count from the start of its build, and are 0 until they come. */
struct buildlog_task {
    struct buildlog *log;
    uint64_t build, start, ready, asked;
    enum miss_reason miss;
    bool could_run_remotely, has_run_locally;
    char *path, *detail, *uncached; /* owned; the last two may be NULL */
    VEC(struct logged_attempt) attempts;
};

struct buildlog *buildlog_open(const char *local_dir, const struct buildlog_options *options)
{
    struct buildlog *log = mem_new(sizeof *log);
    log->options = *options;
    log->dir = path_join(local_dir, BUILDLOG_DIR);
    log->history = input_history_open(log->dir);
    log->fd = -1;
    return log;
}

static void stop_writing(struct buildlog *log)
{
    if (log->fd >= 0)
        close(log->fd);
    log->fd = -1;
}

void buildlog_close(struct buildlog *log)
{
    stop_writing(log);
    input_history_close(log->history);
    strings_free(&log->earlier);
    buf_free(&log->message);
    buf_free(&log->frame);
    free(log->mark);
    free(log->dir);
    free(log);
}

/* Writes `log->message` out, and empties it. */
static void append_message(struct buildlog *log)
{
    bool is_full = log->size + log->message.size + KIB > LIMIT_BUILDLOG;
    if (is_full) {
        log->message.size = 0;
        wire_begin_message(&log->message, BUILDLOG_FULL);
    }
    frame_append(&log->frame, buf_span(&log->message));
    log->size += log->frame.size;
    if (log->fd >= 0 && (file_write_fd(log->fd, buf_span(&log->frame), NULL) || is_full))
        stop_writing(log);
    log->message.size = log->frame.size = 0;
}

static void sample(struct buildlog *log, uint64_t now)
{
    enum {
        IDLE = 3,
        IO_WAIT = 4,
        FIELDS = 8
    };
    char line[256], *at = line + strlen("cpu");
    uint64_t total = 0, busy = 0;
    bool is_read =
        file_read_line("/proc/stat", line, sizeof line) && text_starts_with(line, "cpu ");
    for (int field = 0; is_read && field < FIELDS; field++) {
        uint64_t ticks = strtoull(at, &at, 10);
        total += ticks;
        busy += field == IDLE || field == IO_WAIT ? 0 : ticks;
    }
    WIRE_BEGIN(&log->message, buildlog_sample, .at = now - log->began_at,
               .cores = log->options.count_cores(log->options.context),
               .node_us = (uint64_t)clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / 1000, .pc_busy = busy,
               .pc_total = total);
    append_message(log);
    log->sampled_at = now;
}

static void note_activity(struct buildlog *log, uint64_t now)
{
    log->active_at = now;
    if (now - log->sampled_at >= SAMPLE_US)
        sample(log, now);
}

static void create_file(struct buildlog *log)
{
    char *path = path_join(log->dir, BUILDLOG_FILE);
    stop_writing(log);
    file_make_dirs(log->dir, 0700, NULL);
    /* A new file, since somebody may be reading the old one. */
    unlink(path);
    log->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (log->fd < 0)
        log_info("this build is not recorded: cannot create %s", path);
    log->size = 0;
    free(path);
}

static void begin_build(struct buildlog *log, const char *mark, const char *dir, uint64_t now)
{
    if (log->earlier.count == MOST_EARLIER)
        strings_free(&log->earlier);
    if (log->mark)
        strings_adopt(&log->earlier, log->mark);
    log->mark = mark ? mem_copy_text(mark) : NULL;
    log->build++;
    log->began_at = now;
    log->in_flight = 0;
    create_file(log);
    WIRE_BEGIN(&log->message, buildlog_header, .v = BUILDLOG_VERSION, .date = (uint64_t)time(NULL),
               .node = span_of_text(log->options.node), .cpus = log->options.cpus,
               .folder = span_of_text(dir));
    append_message(log);
    sample(log, now);
}

static bool continues(const struct buildlog *log, const char *mark, uint64_t now)
{
    if (mark)
        return log->mark && !strcmp(mark, log->mark);
    /* An editor's compile must not wipe out a build that is still running. */
    if (log->mark)
        return !access(log->mark, F_OK);
    return log->build &&
           (log->in_flight || now - log->active_at < BUILDLOG_GAP_SECONDS * 1000000ULL);
}

/* The file that a command is about, or "". */
static const char *file_of(const struct task *command, const struct plan *plan)
{
    if (plan->placement == PLACE_ANYWHERE && !command->is_generic)
        return plan_name(plan);
    const char *source = command_source(command->argv.items);
    return source ? source : command_output(command->argv.items);
}

static char *first_words(const struct strings *argv)
{
    struct buf words = {0};
    buf_printf(&words, "%s", path_name(argv->items[0]));
    for (size_t i = 1; i < argv->count && words.size < 60; i++)
        buf_printf(&words, " %.60s", argv->items[i]);
    return buf_take_text(&words);
}

/* Never 0. It means nothing once another build has begun, but then the task is not written. */
static uint64_t now_of(const struct buildlog_task *task)
{
    return clock_us() - task->log->began_at + 1;
}

struct buildlog_task *buildlog_begin(struct buildlog *log, const struct task *command,
                                     const struct plan *plan, bool cache_is_off)
{
    const char *mark = strings_value(&command->env, ENV_BUILD_REPORT);
    const char *file = file_of(command, plan);
    uint64_t now = clock_us();
    if (!continues(log, mark, now)) {
        /* `cc --version` is no build. */
        if ((!file[0] && !command->is_generic) || (mark && strings_contain(&log->earlier, mark)))
            return NULL;
        begin_build(log, mark, command->cwd, now);
    }
    log->in_flight++;
    note_activity(log, now);
    struct buildlog_task *task = mem_new(sizeof *task);
    task->log = log;
    task->build = log->build;
    task->start = now_of(task);
    task->path = file[0] ? path_join(command->cwd, file) : first_words(&command->argv);
    task->miss = cache_is_off ? MISS_OFF : MISS_NONE;
    return task;
}

static void set_text(char **field, const char *text)
{
    free(*field);
    *field = text[0] ? mem_copy_bytes(text, strnlen(text, LIMIT_PATH)) : NULL;
}

void buildlog_lease_started(struct buildlog_task *task, uint64_t lease, const char *node)
{
    if (!task)
        return;
    struct logged_attempt attempt = {lease, {.start = now_of(task)}};
    text_copy(attempt.record.node, sizeof attempt.record.node, node);
    /* The last place is reused, so that the attempt that counts is always there. */
    if (task->attempts.count == LIMIT_BUILDLOG_RUNS)
        task->attempts.count--;
    VEC_PUSH(task->attempts, attempt);
}

/* Lease 0 stands for all that are still running. */
void buildlog_lease_ended(struct buildlog_task *task, uint64_t lease,
                          struct buildlog_attempt attempt)
{
    for (size_t i = 0; task && i < task->attempts.count; i++) {
        struct logged_attempt *logged = &task->attempts.items[i];
        if (!logged->lease || logged->record.end || (lease && logged->lease != lease))
            continue;
        memcpy(attempt.node, logged->record.node, sizeof attempt.node);
        attempt.start = logged->record.start;
        attempt.end = now_of(task);
        logged->record = attempt;
    }
}

static void end_leases(struct buildlog_task *task, enum attempt_result fate)
{
    buildlog_lease_ended(task, 0, (struct buildlog_attempt){.fate = fate});
}

void buildlog_local_run_started(struct buildlog_task *task)
{
    if (!task)
        return;
    end_leases(task, ATTEMPT_CANCELLED);
    buildlog_lease_started(task, 0, "");
    task->has_run_locally = true;
    task->ready = 0;
}

void buildlog_result_ready(struct buildlog_task *task, enum where where)
{
    end_leases(task, where == WHERE_CACHE ? ATTEMPT_CANCELLED : ATTEMPT_LOST_RACE);
    if (task && !task->ready)
        task->ready = now_of(task);
}

void buildlog_asked_for(struct buildlog_task *task)
{
    if (task)
        task->asked = now_of(task);
}

void buildlog_cache_missed(struct buildlog_task *task, const struct cache_query *query)
{
    if (!task)
        return;
    task->could_run_remotely = query->plan->placement == PLACE_ANYWHERE;
    if (task->miss)
        return;
    struct buf detail = {0};
    task->miss = miss_reason_find(task->log->history, query, &detail);
    set_text(&task->detail, buf_text(&detail));
    buf_free(&detail);
}

void buildlog_cache_passed_over(struct buildlog_task *task, const char *why)
{
    if (!task)
        return;
    task->miss = MISS_PASSED_OVER;
    set_text(&task->detail, why);
}

void buildlog_not_stored(struct buildlog_task *task, const char *why)
{
    if (task)
        set_text(&task->uncached, why);
}

void buildlog_stored(struct buildlog *log, struct buildlog_task *task,
                     const struct cache_query *query, const struct observations *observed,
                     const struct hash *inputs_digest)
{
    buildlog_not_stored(task, "");
    if (query->params->mode != CACHE_OFF)
        miss_reason_remember(log->history, query, observed, inputs_digest);
}

static struct span text_or_nothing(const char *text)
{
    return text && text[0] ? span_of_text(text) : (struct span){0};
}

static void write_task(struct buildlog_task *task, const struct task_event *event)
{
    uint64_t end = task->ready ? task->ready : now_of(task);
    end_leases(task, ATTEMPT_CANCELLED);
    if (event->where == WHERE_CACHE) {
        task->miss = MISS_NONE;
    } else if (task->has_run_locally && !task->miss && event->reason_code != REASON_VERIFYING) {
        task->miss = MISS_NEVER;
        set_text(&task->detail, "it runs locally");
    }
    struct wire_out out = WIRE_BEGIN(
        &task->log->message, buildlog_record, .path = span_of_text(task->path),
        .start = task->start, .end = end, .asked = task->asked,
        .site = (event->where + 1) % WHERE_COUNT, .miss = task->miss,
        .travels = task->could_run_remotely, .node = text_or_nothing(event->node),
        .reason_code = event->reason_code, .reason = text_or_nothing(event->reason),
        .detail = text_or_nothing(task->detail), .uncached = text_or_nothing(task->uncached));
    struct wire_out runs = wire_put_array(&out, WIRE_KEY(buildlog_record, runs));
    for (size_t i = 0; i < task->attempts.count; i++) {
        struct buildlog_attempt *attempt = &task->attempts.items[i].record;
        struct wire_out run = wire_put_map(&runs, NULL);
        if (!attempt->end)
            attempt->end = end;
        WIRE_WRITE(&run, buildlog_attempt, attempt);
    }
    append_message(task->log);
}

void buildlog_finish(struct buildlog_task *task, const struct task_event *event)
{
    if (task && task->build == task->log->build) {
        write_task(task, event);
        note_activity(task->log, clock_us());
    }
    buildlog_discard(task);
}

void buildlog_discard(struct buildlog_task *task)
{
    if (!task)
        return;
    task->log->in_flight -= task->build == task->log->build;
    free(task->path);
    free(task->detail);
    free(task->uncached);
    free(task->attempts.items);
    free(task);
}
