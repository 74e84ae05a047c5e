#include "toolchain/sandbox/stdout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/path.h"
#include "toolchain/action/stream.h"
#include "toolchain/fs/open_nofollow.h"
#include "toolchain/sandbox/checkpoint.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_resolve.h"

/* Most tasks that must run locally show it by then, and nothing of theirs has been shown. */
#define HOLD_MS 2000
/* With this much unsent, it is sent at once and the task's writes to a pipe wait. */
#define MOST_HELD (8 * MIB)
#define MOST_LINES_TRIED 100

static const struct standard_stream *origin_stream(const struct sandbox *sandbox, int fd)
{
    return &sandbox->run.task.inheritance.streams[fd];
}

/* The earlier content of the file on the origin is a hole here. */
static int open_file(const struct standard_stream *original, struct stdout_state *output)
{
    output->start = output->sent = original->status.st_size;
    int fd =
        ftruncate(output->file_fd, output->start)
            ? -1
            : materialize_reopen(output->file_fd, O_WRONLY | (original->appends ? O_APPEND : 0));
    if (fd >= 0)
        lseek(fd, (off_t)original->offset, SEEK_SET);
    return fd;
}

static int open_one(struct sandbox *sandbox, int fd)
{
    struct stdout_state *output = &sandbox->run.outputs[fd];
    const struct standard_stream *original = origin_stream(sandbox, fd);
    int ends[2];
    if (original->kind == STREAM_NULL)
        return open_nofollow(sandbox->namespaces.root_fd, "dev/null", O_WRONLY);
    hasher_start(&output->hasher);
    if ((output->file_fd = materialize_unnamed(sandbox, O_RDWR)) < 0)
        return -1;
    if (original->kind == STREAM_FILE)
        return open_file(original, output);
    if (pipe2(ends, O_CLOEXEC))
        return -1;
    output->pipe_fd = ends[0];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    return ends[1];
}

int stdout_open(struct sandbox *sandbox, struct err *err)
{
    struct sandbox_run *run = &sandbox->run;
    for (int fd = STDERR_FILENO; fd >= STDOUT_FILENO; fd--) {
        run->streams[fd] = fd == STDOUT_FILENO && run->task.output_is_merged
                               ? fcntl(run->streams[STDERR_FILENO], F_DUPFD_CLOEXEC, 3)
                               : open_one(sandbox, fd);
        if (run->streams[fd] < 0 || fstat(run->streams[fd], &run->outputs[fd].status))
            return err_system(err, "cannot capture the task's output");
    }
    return 0;
}

static void close_pipe(struct stdout_state *output)
{
    if (output->pipe_fd > 0)
        close(output->pipe_fd);
    output->pipe_fd = 0;
}

void stdout_close(struct sandbox_run *run)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        close_pipe(&run->outputs[fd]);
        if (run->outputs[fd].file_fd > 0)
            close(run->outputs[fd].file_fd);
    }
}

int stdout_find(const struct sandbox *sandbox, const struct stat *status)
{
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (origin_stream(sandbox, fd)->kind != STREAM_NULL &&
            file_is_same(&sandbox->run.outputs[fd].status, status))
            return fd;
    return 0;
}

void stdout_note_flags(struct sandbox *sandbox)
{
    struct sandbox_run *run = &sandbox->run;
    for (int fd = 0; !run->has_stream_flags && fd < 3; fd++)
        run->stream_flags[fd] = fcntl(run->streams[fd], F_GETFL);
    run->has_stream_flags = true;
}

int stdout_check_flags(struct sandbox *sandbox)
{
    const struct sandbox_run *run = &sandbox->run;
    for (int fd = 0; run->has_stream_flags && fd < 3; fd++)
        if (run->stream_flags[fd] != fcntl(run->streams[fd], F_GETFL))
            return run_fall_back(sandbox, "it leaves a stream that it inherits with other flags");
    return 0;
}

static off_t end_of(const struct stdout_state *output)
{
    struct stat status;
    return output->file_fd > 0 && !fstat(output->file_fd, &status) ? status.st_size : 0;
}

uint64_t stdout_size_in_files(const struct sandbox *sandbox)
{
    uint64_t size = 0;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (origin_stream(sandbox, fd)->kind == STREAM_FILE)
            size += (uint64_t)(end_of(&sandbox->run.outputs[fd]) - sandbox->run.outputs[fd].start);
    return size;
}

static size_t unsent(const struct stdout_state *output)
{
    return (size_t)MAX_OF(end_of(output) - output->sent, 0);
}

int stdout_pipe(const struct sandbox *sandbox, int fd)
{
    const struct stdout_state *output = &sandbox->run.outputs[fd];
    bool has_space =
        !sandbox->run.task.streams_output || output->drained - output->sent < (off_t)MOST_HELD;
    return output->pipe_fd > 0 && has_space ? output->pipe_fd : -1;
}

/* Returns whether there was anything. */
static bool drain(struct sandbox *sandbox, struct stdout_state *output)
{
    ssize_t size =
        splice(output->pipe_fd, NULL, output->file_fd, &output->drained, MIB, SPLICE_F_NONBLOCK);
    if ((size < 0 && errno != EAGAIN) || output->drained - output->sent > (off_t)LIMIT_RESULT)
        run_fall_back(sandbox, "its output is too large to send back");
    return size > 0 && !sandbox->run.is_abandoned;
}

void stdout_break_pipe(struct sandbox_run *run, uint32_t fd)
{
    bool is_errors = fd == STDERR_FILENO || run->task.output_is_merged;
    mark_uncacheable(&run->accesses, "its output was closed");
    close_pipe(&run->outputs[is_errors ? STDERR_FILENO : STDOUT_FILENO]);
}

static bool is_changed_path(struct sandbox *sandbox, const char *line)
{
    char *path = path_join(sandbox->run.task.cwd, line);
    int fd = open_nofollow(sandbox->namespaces.root_fd, path + 1, O_PATH | O_NOFOLLOW);
    const struct input_entry *entry = fd < 0 ? NULL : input_tree_find(&sandbox->tree, path);
    file_close(fd);
    free(path);
    return entry && changes_is_dirty(sandbox, entry);
}

/* A program that reads a list of files from a pipe expects them to be there. */
static bool lists_changes(struct sandbox *sandbox, struct span bytes)
{
    char line[LIMIT_PATH];
    size_t length = 0, lines = 0;
    for (size_t i = 0; sandbox->run.dirty_files.count && i < bytes.size && lines < MOST_LINES_TRIED;
         i++) {
        if (bytes.data[i] && bytes.data[i] != '\n') {
            line[length] = (char)bytes.data[i];
            length += length < sizeof line - 1;
            continue;
        }
        line[length] = '\0';
        if (length && is_changed_path(sandbox, line))
            return true;
        length = 0;
        lines++;
    }
    return false;
}

/* Compressed, or empty if there is nothing to send. */
static struct buf take_piece(struct sandbox *sandbox, int fd)
{
    struct stdout_state *output = &sandbox->run.outputs[fd];
    struct buf bytes = {0}, block = {0};
    size_t wanted = MIN_OF(unsent(output), STREAM_CHUNK);
    ssize_t size =
        wanted ? pread(output->file_fd, buf_reserve(&bytes, wanted), wanted, output->sent) : 0;
    bytes.size = size > 0 ? (size_t)size : 0;
    if (origin_stream(sandbox, fd)->kind == STREAM_PIPE &&
        lists_changes(sandbox, buf_span(&bytes))) {
        sandbox->run.task.streams_output = false;
    } else if (size > 0) {
        compress_block(buf_span(&bytes), COMPRESS_FAST, &block);
        output->sent += size;
        /* A file may be written over later, and the cache needs all of the output. */
        if (origin_stream(sandbox, fd)->kind == STREAM_FILE)
            hasher_add(&output->hasher, buf_span(&bytes));
        else if (sandbox->run.params.mode == CACHE_OFF)
            fallocate(output->file_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, output->sent);
    }
    buf_free(&bytes);
    return block;
}

int stdout_pump(struct sandbox *sandbox)
{
    struct sandbox_run *run = &sandbox->run;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (stdout_pipe(sandbox, fd) >= 0)
            drain(sandbox, &run->outputs[fd]);
    if (!run->task.streams_output || run->output_is_on_its_way)
        return 0;
    size_t size = unsent(&run->outputs[STDOUT_FILENO]) + unsent(&run->outputs[STDERR_FILENO]);
    /* A runner judges a test by its output, so it must not get that of a run which is then
     * repeated. */
    uint32_t hold_ms = MAX_OF(HOLD_MS, run->task.timeout_ms / 5 * 4);
    run->is_streaming |= clock_ms() - run->started_ms >= hold_ms || size >= MOST_HELD;
    if (!size || !run->is_streaming)
        return 0;
    struct buf message = {0};
    struct buf out = take_piece(sandbox, STDOUT_FILENO);
    struct buf errors = take_piece(sandbox, STDERR_FILENO);
    WIRE_BEGIN(&message, stream_output, .out = buf_span(&out), .errors = buf_span(&errors));
    buf_free(&out);
    buf_free(&errors);
    run->output_is_on_its_way = true;
    int status = checkpoint_send(sandbox, buf_span(&message));
    buf_free(&message);
    return status;
}

static bool keeps_what_was_sent(struct stdout_state *output)
{
    uint8_t bytes[64 * KIB];
    struct hasher hasher;
    hasher_start(&hasher);
    for (off_t at = output->start; at < output->sent;) {
        ssize_t size =
            pread(output->file_fd, bytes, MIN_OF(sizeof bytes, (size_t)(output->sent - at)), at);
        if (size <= 0)
            return false;
        hasher_add(&hasher, span_of(bytes, (size_t)size));
        at += size;
    }
    struct hash then = hasher_finish(&output->hasher), now = hasher_finish(&hasher);
    return hash_equal(&then, &now);
}

int stdout_finish(struct sandbox *sandbox, int fd, int *file, off_t *from, struct output_end *end)
{
    struct sandbox_run *run = &sandbox->run;
    struct stdout_state *output = &run->outputs[fd];
    const struct standard_stream *original = origin_stream(sandbox, fd);
    *file = output->file_fd > 0 ? output->file_fd : -1;
    while (output->pipe_fd > 0 && drain(sandbox, output))
        continue;
    if (*file < 0 || run->is_abandoned)
        return run->is_abandoned ? -1 : 0;
    bool is_file = original->kind == STREAM_FILE;
    if (is_file && !changes_start_is_blank(output->file_fd, output->start))
        return run_fall_back(sandbox, "it changes what its output held before");
    off_t hole = is_file ? lseek(output->file_fd, output->start, SEEK_HOLE) : -1;
    if (hole >= 0 && hole < end_of(output))
        return run_fall_back(sandbox, "it leaves a hole in its output");
    end->repeats = output->sent > output->start &&
                   (run->params.mode != CACHE_OFF || (is_file && !keeps_what_was_sent(output)));
    *from = end->repeats ? output->start : output->sent;
    off_t offset = is_file ? lseek(run->streams[fd], 0, SEEK_CUR) : 0;
    /* An appended file's offset lies anywhere until the first write. */
    bool is_unwritten = end_of(output) == output->start && output->sent == output->start;
    end->offset_step =
        is_file ? offset - (is_unwritten ? (off_t)original->offset : end_of(output)) : 0;
    if (is_file && !original->appends && offset < output->start)
        return run_fall_back(sandbox, "it seeks to what its output held before");
    if (end->offset_step)
        mark_uncacheable(&run->accesses, "it seeks in its output");
    return 0;
}
