/* One of a generic command's outputs, as far as it has been written here. If the command starts
 * again, what it repeats is not written twice. */
#pragma once

#include "crypto/hash.h"
#include "toolchain/action/inheritance.h"

/* Waits until `fd` may be written to. False if that is given up. */
typedef bool stdout_wait_fn(void *context, int fd);

struct stdout_replay {
    int fd;
    enum stream_kind kind;
    bool is_closed; /* nobody reads it any more */
    int error;      /* of a write that failed otherwise */
    off_t start;    /* in a file */

    uint64_t size, repeated; /* `repeated` is less than `size` while the command catches up */
    struct buf head;         /* the start of it, and hashes of the rest and of its repetition */
    struct hasher rest, rest_again;
};

/* Free `head` at the end. */
void stdout_replay_open(struct stdout_replay *output, int fd, enum stream_kind kind);
/* The command starts again. A file that holds nothing else since is cut back. */
void stdout_replay_restart(struct stdout_replay *output);
/* The command's next bytes. SIGPIPE must be blocked. */
void stdout_replay_write(struct stdout_replay *output, struct span bytes, stdout_wait_fn *wait,
                         void *context);
/* The command has ended. */
void stdout_replay_finish(struct stdout_replay *output);
