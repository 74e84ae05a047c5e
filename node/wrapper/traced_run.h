/* Runs a command locally, on the real files, and records what a cache needs to know of it. */
#pragma once

#include "node/wrapper/child.h"
#include "toolchain/cache/access_log.h"

struct traced_run {
    struct child child; /* it has ended */
    /* Every access has a stamp; for a written path, that of lstat before the first write. */
    struct access_log accesses;
    /* What it wrote to descriptors 1 and 2. If those are one file, all is in `errors`. */
    struct buf out, errors;
    bool is_probe; /* set by the caller: it may have made a program */
};

/* The command keeps its own descriptors, unless it `is_quiet`: then its output is only recorded.
 * Fails, having run nothing, where it cannot be traced. Signals meanwhile go to the command: if it
 * died of one, end alike, even if it was quiet. */
int traced_run_command(const char *path, char **argv, bool is_quiet, struct traced_run *traced,
                       struct err *err);
/* Appends, for result_read, its messages and the files that it left, each as CHANGE_CREATE. If it
 * did anything else that lasts, or they are over `most` bytes, it marks the run uncacheable
 * instead. */
void traced_run_collect(struct traced_run *traced, size_t most, struct buf *result);
void traced_run_free(struct traced_run *traced);

/* Both trace a command and send the node what it did. The first runs the preprocessor quietly; if a
 * signal ends that, it ends this process too. The second fails as traced_run_command does. */
int traced_run_preprocess(int node_fd, const char *path, const struct strings *argv,
                          struct err *err);
int traced_run_compile(int node_fd, const char *path, char **argv, bool is_probe,
                       struct child *ended);
