#include "node/wrapper/stdout_replay.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HEAD_SIZE (4 * MIB)

static void forget(struct stdout_replay *output)
{
    output->size = output->repeated = output->head.size = 0;
    hasher_start(&output->rest);
}

void stdout_replay_open(struct stdout_replay *output, int fd, enum stream_kind kind)
{
    *output = (struct stdout_replay){.fd = fd, .kind = kind};
    forget(output);
}

void stdout_replay_restart(struct stdout_replay *output)
{
    struct stat status;
    if (output->size && output->kind == STREAM_FILE && output->start >= 0 &&
        !fstat(output->fd, &status) && status.st_size == output->start + (off_t)output->size &&
        !ftruncate(output->fd, output->start)) {
        lseek(output->fd, output->start, SEEK_SET);
        forget(output);
    }
    output->repeated = 0;
    hasher_start(&output->rest_again);
}

static void note_difference(struct stdout_replay *output, const char *what)
{
    fprintf(stderr,
            "\nmesh: the command had to start again, and its standard %s now differs from "
            "what was shown; %s\n",
            output->fd == STDOUT_FILENO ? "output" : "error", what);
    output->start = -1;
}

/* A pipe takes this much whole, so that the lines of commands which share it do not mix. */
static size_t piece_size(const struct stdout_replay *output, struct span bytes)
{
    if (output->kind == STREAM_FILE || bytes.size <= PIPE_BUF)
        return bytes.size;
    const uint8_t *newline = memrchr(bytes.data, '\n', PIPE_BUF);
    return newline ? (size_t)(newline + 1 - bytes.data) : PIPE_BUF;
}

static void write_out(struct stdout_replay *output, struct span bytes, stdout_wait_fn *wait,
                      void *context)
{
    while (bytes.size && !output->is_closed && !output->error) {
        output->is_closed = output->kind != STREAM_FILE && !wait(context, output->fd);
        ssize_t size =
            output->is_closed ? 0 : write(output->fd, bytes.data, piece_size(output, bytes));
        if (size < 0 && (errno == EPIPE || errno == ECONNRESET))
            output->is_closed = true;
        else if (size < 0 && errno != EAGAIN && errno != EINTR)
            output->error = errno;
        if (size > 0)
            bytes = span_of(bytes.data + size, bytes.size - (size_t)size);
    }
}

static void remember(struct stdout_replay *output, struct span bytes)
{
    size_t kept = MIN_OF(bytes.size, HEAD_SIZE - output->head.size);
    buf_append(&output->head, bytes.data, kept);
    hasher_add(&output->rest, span_of(bytes.data + kept, bytes.size - kept));
    output->repeated = output->size += bytes.size;
}

/* Returns how many of the bytes have been shown. From a difference on, the line is shown anew. */
static size_t skip_head(struct stdout_replay *output, struct span bytes, stdout_wait_fn *wait,
                        void *context)
{
    size_t most =
        MIN_OF(bytes.size, output->head.size - MIN_OF(output->repeated, output->head.size));
    size_t same = 0;
    while (same < most && bytes.data[same] == output->head.data[output->repeated + same])
        same++;
    output->repeated += same;
    if (same == most)
        return same;
    note_difference(output, "the new run's follows from the first line that differs");
    output->size = output->head.size = output->repeated;
    hasher_start(&output->rest);
    const uint8_t *newline = memrchr(output->head.data, '\n', output->head.size);
    size_t line = newline ? (size_t)(newline + 1 - output->head.data) : 0;
    write_out(output, span_of(output->head.data + line, output->head.size - line), wait, context);
    return same;
}

static size_t skip_rest(struct stdout_replay *output, struct span bytes)
{
    size_t size = MIN_OF(bytes.size, output->size - output->repeated);
    if (!size)
        return 0;
    hasher_add(&output->rest_again, span_of(bytes.data, size));
    if ((output->repeated += size) < output->size)
        return size;
    struct hasher shown = output->rest, again = output->rest_again;
    struct hash then = hasher_finish(&shown), now = hasher_finish(&again);
    if (!hash_equal(&then, &now))
        note_difference(output, "the new run's follows from the same position");
    return size;
}

void stdout_replay_write(struct stdout_replay *output, struct span bytes, stdout_wait_fn *wait,
                         void *context)
{
    size_t skipped = skip_head(output, bytes, wait, context);
    skipped += skip_rest(output, span_of(bytes.data + skipped, bytes.size - skipped));
    bytes = span_of(bytes.data + skipped, bytes.size - skipped);
    if (!bytes.size)
        return;
    if (!output->size && output->kind == STREAM_FILE)
        output->start =
            lseek(output->fd, 0, fcntl(output->fd, F_GETFL) & O_APPEND ? SEEK_END : SEEK_CUR);
    remember(output, bytes);
    write_out(output, bytes, wait, context);
}

void stdout_replay_finish(struct stdout_replay *output)
{
    if (output->repeated < output->size && !output->is_closed)
        note_difference(output, "the new run's is shorter");
    output->repeated = output->size;
}
