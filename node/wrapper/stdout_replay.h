/* One of a general command's outputs, as far as it has been written at home. If the command starts
 * again, what it repeats is not written twice. */
#pragma once

#include "crypto/hash.h"
#include "toolchain/action/inheritance.h"

/* Waits until `fd` may be written to. False if that is given up. */
typedef bool shown_wait(void *context, int fd);

struct shown_output {
    int fd;
    enum stream_kind kind;
    bool is_closed; /* nobody reads it any more */
    int error;      /* of a write that failed otherwise */
    off_t start;    /* in a file */

    uint64_t size, repeated; /* `repeated` is less than `size` while the command catches up */
    struct buf head;         /* the start of it, and hashes of the rest and of its repetition */
    struct hasher rest, rest_again;
};

void shown_output_open(struct shown_output *output, int fd, enum stream_kind kind);
void shown_output_close(struct shown_output *output);
/* The command starts again. A file that holds nothing else since is cut back. */
void shown_output_restart(struct shown_output *output);
/* The command's next bytes. SIGPIPE must be blocked. */
void shown_output_write(struct shown_output *output, struct span bytes, shown_wait *wait,
                        void *context);
/* The command has ended. */
void shown_output_finish(struct shown_output *output);
