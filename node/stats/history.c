#include "node/stats/history.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/frame.h"
#include "base/log.h"
#include "base/path.h"
#include "node/control/client.h"
#include "node/control/socket.h"
#include "node/proto/control.h"

/* A batch fits in one request to the system service. */
#define BATCH_SIZE (128 * HISTORY_RECORD_SIZE)
#define READ_SIZE (64 * KIB)
/* How much of the time that it was up a node may forget if the power is cut. */
#define BUSY_MARK_MS (60 * 1000)
#define IDLE_MARK_MS (3600 * 1000)

struct history {
    char *path, *older_path; /* NULL if the service keeps it */
    uint32_t cores;
    uint64_t marked_at;
    struct buf pending;
    struct hit_count count;
    bool is_failing;
};

struct history *history_open(const char *dir, uint32_t cores)
{
    struct history *history = mem_new(sizeof *history);
    history->path = dir ? path_join(dir, HISTORY_FILE) : NULL;
    history->older_path = dir ? path_join(dir, HISTORY_OLDER_FILE) : NULL;
    history->cores = cores;
    history->marked_at = clock_ms();
    return history;
}

/* A torn last entry is cut off, so that those after it are in step. */
static int append_to_file(const struct history *history, struct err *err)
{
    struct stat about;
    bool is_full = !stat(history->path, &about) &&
                   (size_t)about.st_size + history->pending.size > LIMIT_HISTORY_FILE;
    if (is_full && rename(history->path, history->older_path))
        return err_system(err, "%s", history->older_path);
    int fd = open(history->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600);
    if (fd < 0)
        return err_system(err, "%s", history->path);
    off_t torn = fstat(fd, &about) ? 0 : about.st_size % HISTORY_RECORD_SIZE;
    int status = torn && ftruncate(fd, about.st_size - torn)
                     ? err_system(err, "%s", history->path)
                     : file_write_fd(fd, buf_span(&history->pending), err);
    close(fd);
    return status;
}

static int send_to_service(const struct history *history, struct err *err)
{
    struct buf request = {0};
    int fd = control_service_connect(err);
    if (fd < 0)
        return -1;
    CONTROL_BEGIN(&request, control_history, .entries = buf_span(&history->pending));
    int status = frame_send(fd, buf_span(&request), err);
    buf_free(&request);
    close(fd);
    return status;
}

static void flush(struct history *history)
{
    struct err err;
    if (!history->pending.size)
        return;
    bool failed = history->path ? append_to_file(history, &err) : send_to_service(history, &err);
    if (failed && !history->is_failing)
        log_info("cannot keep the history for `mesh stats`: %s", err.text);
    history->is_failing = failed;
    buf_free(&history->pending);
}

/* The time up since the last such entry. A PC that sleeps is not up. */
static void append_time_up(const struct history *history, struct buf *out)
{
    uint32_t ms = (uint32_t)MIN_OF(clock_ms() - history->marked_at, UINT32_MAX);
    if (history->path)
        history_record_append(out, &(struct history_record){.kind = HISTORY_UP,
                                                            .ended = (uint32_t)time(NULL),
                                                            .ms = ms,
                                                            .amount = history->cores});
}

void history_close(struct history *history)
{
    append_time_up(history, &history->pending);
    flush(history);
    free(history->path);
    free(history->older_path);
    free(history);
}

void history_add(struct history *history, struct history_record record)
{
    record.ended = (uint32_t)time(NULL);
    history_record_append(&history->pending, &record);
    history->count.hits += record.kind == HISTORY_CACHE;
    history->count.lookups += record.kind == HISTORY_CACHE || record.was_looked_up;
    if (history->pending.size >= BATCH_SIZE)
        flush(history);
}

void history_add_task(struct history *history, const struct task_event *event)
{
    struct history_record record = {(enum history_kind)event->where, event->was_looked_up,
                                    .ms = (uint32_t)MIN_OF(event->ms, UINT32_MAX),
                                    .amount = event->work_ms};
    if (event->where != WHERE_NOWHERE)
        history_add(history, record);
}

void history_adopt(struct history *history, struct span records)
{
    struct history_record record;
    for (size_t at = 0; at + HISTORY_RECORD_SIZE <= MIN_OF(records.size, BATCH_SIZE);
         at += HISTORY_RECORD_SIZE)
        if (history_record_read(&record, records.data + at) && record.kind <= HISTORY_CACHE)
            history_add(history, record);
}

void history_tick(struct history *history)
{
    if (clock_ms() - history->marked_at >= (history->pending.size ? BUSY_MARK_MS : IDLE_MARK_MS)) {
        append_time_up(history, &history->pending);
        history->marked_at = clock_ms();
    }
    flush(history);
}

bool history_keeps_tasks(const struct history *history)
{
    return history->path != NULL;
}

static void add_file(struct stats_totals *totals, struct time_window window, const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return;
    uint8_t *block = mem_new(READ_SIZE);
    for (size_t at = 0; at < LIMIT_HISTORY_FILE; at += READ_SIZE) {
        ssize_t got = pread(fd, block, READ_SIZE, (off_t)at);
        if (!got)
            break;
        if (got > 0)
            totals_add(totals, window, span_of(block, (size_t)got));
    }
    free(block);
    close(fd);
}

void history_totals(struct history *history, uint32_t seconds, struct stats_totals *out)
{
    struct time_window window = {(uint32_t)time(NULL), MAX_OF(seconds, 1)};
    struct buf unwritten = {0};
    *out = (struct stats_totals){0};
    flush(history);
    if (!history->path)
        return;
    add_file(out, window, history->older_path);
    add_file(out, window, history->path);
    append_time_up(history, &unwritten);
    totals_add(out, window, buf_span(&unwritten));
    buf_free(&unwritten);
}

struct hit_count history_hits(const struct history *history)
{
    return history->count;
}
