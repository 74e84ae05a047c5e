/* Records what a command does on the real files. A seccomp filter stops it at each call of
 * interest, and every one then goes on unchanged: what is not understood only spoils the trace. */
#pragma once

#include <sys/stat.h>

#include "toolchain/cache/access_log.h"

#define WITNESS_DESCRIPTORS 64

/* The last write to a standard stream, by which a second try at its end is known. */
struct last_write {
    uint64_t end, size;
};

struct witness {
    struct trace *trace;
    struct buf *streams[3]; /* where writes to 1 and 2 are recorded, if they are */
    struct last_write last_writes[3];
    int inherited[WITNESS_DESCRIPTORS]; /* the descriptors whose use is trapped */
    size_t inherited_count;
    bool has_moved; /* some process has changed its working directory */
    VEC(struct probe *) opened_dirs;
    struct buf filter;

    struct journal *journal; /* NULL if nothing can be preloaded */
    size_t journal_read;
    int library_fd;
    char library[48];
    bool preloads_first;
};

/* `out` and `errors` are NULL if the command will be given other streams than this process's.
 * Call witness_close even after a failure. */
int witness_open(struct witness *witness, const char *program, struct trace *trace, struct buf *out,
                 struct buf *errors, struct err *err);
/* In the command's process, just before the exec. Returns the descriptor on which its traps arrive,
 * or -1. */
int witness_enter(const struct witness *witness, struct err *err);
/* In the parent, once it has that descriptor. */
void witness_begin(int listener);
/* Records one trap and lets it go on. Call it when `listener` is readable. */
void witness_serve(struct witness *witness, int listener);
/* The command has been reaped. Closes `listener`, having left a process behind to serve it if some
 * of the command's own are still running. */
void witness_end(struct witness *witness, int listener);
void witness_close(struct witness *witness);
