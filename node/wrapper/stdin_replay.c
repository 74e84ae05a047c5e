#include "node/wrapper/stdin_replay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "node/host/paths.h"
#include "toolchain/action/stream.h"

/* What a pipe holds. */
#define PEEK_SIZE (64 * KIB)
#define SPARE_DISK (64 * MIB)

void stdin_replay_close(struct stdin_replay *input)
{
    const int fds[] = {input->file_fd, input->peek_fds[0], input->peek_fds[1]};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] > 0)
            close(fds[i]);
    buf_free(&input->peeked);
    *input = (struct stdin_replay){0};
}

static int ensure_space(struct stdin_replay *input, struct err *err)
{
    struct paths dirs;
    struct statvfs disk;
    if (input->file_fd <= 0) {
        if (paths_find_local(&dirs, err))
            return -1;
        input->file_fd = open(dirs.local, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    }
    if (input->file_fd < 0 || fstatvfs(input->file_fd, &disk))
        return err_system(err, "its input cannot be kept for another run");
    if (input->size >= LIMIT_FILE || (uint64_t)disk.f_bavail * disk.f_frsize < SPARE_DISK)
        return err_set(err, "its input is too large to keep for another run");
    return 0;
}

int stdin_replay_take(struct stdin_replay *input, uint64_t size, struct err *err)
{
    uint8_t bytes[PEEK_SIZE];
    if (input->kind != STREAM_PIPE || size <= input->size)
        return 0;
    if (size - input->size > input->peeked.size)
        return err_set(err, "it claims to have read more input than it was given");
    size_t wanted = size - input->size;
    bool is_ready = poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) == 1;
    ssize_t got = is_ready ? read(STDIN_FILENO, bytes, wanted) : 0;
    bool is_same = got == (ssize_t)wanted && !memcmp(bytes, input->peeked.data, wanted);
    buf_drop_front(&input->peeked, is_same ? wanted : input->peeked.size);
    input->size += got > 0 ? (uint64_t)got : 0;
    if (got > 0 && input->file_fd > 0 && !input->is_last_run &&
        file_write_fd(input->file_fd, span_of(bytes, (size_t)got), err))
        return -1;
    return is_same ? 0 : err_set(err, "another program reads the same input");
}

int stdin_replay_check(const struct stdin_replay *input, struct err *err)
{
    struct stat now;
    if (!input->is_sent || fstat(STDIN_FILENO, &now) ||
        (now.st_size == input->sent_status.st_size &&
         clock_nanoseconds(now.st_mtim) == clock_nanoseconds(input->sent_status.st_mtim)))
        return 0;
    return err_set(err, "its input changed while it had that open");
}

static ssize_t peek(struct stdin_replay *input, uint8_t *out)
{
    if (input->is_socket)
        return recv(STDIN_FILENO, out, PEEK_SIZE, MSG_PEEK | MSG_DONTWAIT);
    if (!input->peek_fds[0] && pipe2(input->peek_fds, O_CLOEXEC))
        return -1;
    ssize_t size = tee(STDIN_FILENO, input->peek_fds[1], PEEK_SIZE, SPLICE_F_NONBLOCK);
    return size > 0 ? read(input->peek_fds[0], out, (size_t)size) : size;
}

int stdin_replay_peek(struct stdin_replay *input, uint64_t from, struct buf *data, struct err *err)
{
    bool is_file = input->kind == STREAM_FILE, is_new = !is_file && from >= input->size;
    data->size = 0;
    if (!is_file && input->kind != STREAM_PIPE)
        return err_set(err, "its input cannot be sent to a peer");
    if (is_new && !input->is_last_run && ensure_space(input, err))
        return -1;
    if (is_file && !from)
        input->is_sent = !fstat(STDIN_FILENO, &input->sent_status);
    uint8_t *space = buf_reserve(data, STREAM_CHUNK);
    ssize_t size = is_file  ? pread(STDIN_FILENO, space, STREAM_CHUNK, (off_t)from)
                   : is_new ? peek(input, space)
                            : pread(input->file_fd, space, PEEK_SIZE, (off_t)from);
    if (size < 0)
        return errno == EAGAIN ? 0 : err_system(err, "its input cannot be read");
    data->size = (size_t)size;
    if (is_new) {
        input->peeked.size = 0;
        buf_append(&input->peeked, data->data, data->size);
    }
    return !size || (is_file && (size_t)size < STREAM_CHUNK);
}
