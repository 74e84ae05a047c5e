/* A generic command's standard input, on the origin. A pipe is only looked into until the command
 * has read the same bytes, and those are kept in case it starts again. */
#pragma once

#include "toolchain/action/inheritance.h"

struct stdin_replay {
    enum stream_kind kind;
    bool is_socket;
    bool is_last_run;         /* it runs locally, so no more need be kept */
    int file_fd, peek_fds[2]; /* 0 until they are needed */
    uint64_t size;            /* of what has been taken from the pipe */
    bool is_sent;
    struct stat sent_status; /* of a file */
    struct buf peeked;       /* what followed that, as the command was given it */
};

void stdin_replay_close(struct stdin_replay *input);
/* The command has read this much of a pipe. Fails if another reader was quicker, or there is no
 * space to keep it. */
int stdin_replay_take(struct stdin_replay *input, uint64_t size, struct err *err);
/* Fails if a file has changed since it was sent, which the command would have seen here. */
int stdin_replay_check(const struct stdin_replay *input, struct err *err);
/* Replaces `data` with what the input has at `from`, which for a pipe has been taken. Returns 1 at
 * the end, 0 if more may follow, or -1. */
int stdin_replay_peek(struct stdin_replay *input, uint64_t from, struct buf *data, struct err *err);
