/* Records what a command does on the real files. A seccomp filter stops it at each call of
 * interest, and every one then goes on unchanged: what is not understood only makes the run
 * uncacheable. */
#pragma once

#include <sys/stat.h>

#include "toolchain/cache/access_log.h"

#define TRACER_DESCRIPTORS 64

/* The last write to a standard stream, by which a second try at its end is known. */
struct stream_write {
    uint64_t end, size;
};

struct tracer {
    struct access_log *accesses;
    struct buf *streams[3]; /* where writes to 1 and 2 are recorded, if they are */
    struct stream_write last_writes[3];
    int inherited[TRACER_DESCRIPTORS]; /* the descriptors whose use is trapped */
    size_t inherited_count;
    char *job_server; /* cargo's, for rustc: as makeflags_job_server gives it, or NULL */
    bool has_moved;   /* some process has changed its working directory */
    VEC(struct path_access *) opened_dirs;
    struct buf filter;

    struct access_buffer *buffer; /* NULL if nothing can be preloaded */
    size_t buffer_read;
    int library_fd;
    char library[48];
    bool preloads_first;
};

/* `out` and `errors` are NULL if the command will be given other streams than this process's.
 * Call tracer_close even after a failure. */
int tracer_open(struct tracer *tracer, const char *program, struct access_log *accesses,
                struct buf *out, struct buf *errors, struct err *err);
/* In the command's process, just before the exec. Returns the descriptor on which its traps arrive,
 * or -1. */
int tracer_enter(const struct tracer *tracer, struct err *err);
/* Records one trap and lets it go on. Call it when `listener` is readable. */
void tracer_serve(struct tracer *tracer, int listener);
/* The command has been reaped. Closes `listener`, having left a process behind to serve it if some
 * of the command's own are still running. */
void tracer_end(struct tracer *tracer, int listener);
void tracer_close(struct tracer *tracer);
