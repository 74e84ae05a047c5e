/* The last build, read back from its log. Times are microseconds since it began. */
#pragma once

#include "node/buildlog/format.h"

/* Owns its strings, which are printable and never NULL. */
struct logged_task {
    char *path, *node, *reason, *detail, *uncached;
    const char *name; /* the part of `path` that is shown */
    uint64_t start, end;
    uint64_t asked; /* when the build asked for it, if it was started ahead; else 0 */
    enum where where;
    enum miss_reason miss;
    enum reason_code reason_code;
    bool could_run_remotely;
};

enum task_phase {
    PHASE_WAITING,
    PHASE_FETCHING,
    PHASE_RUNNING,
    PHASE_RETURNING,
    PHASE_CACHED,
    PHASE_WASTED, /* a run whose result was not used */
    PHASE_COUNT,
};

/* What a set of tracks belongs to. The PCs follow, the origin first. */
enum {
    GROUP_QUEUE,
    GROUP_CACHE,
    GROUP_ORIGIN
};

struct track_group {
    char name[LIMIT_NAME];
    size_t tracks;
};

/* A part of a task's time. The spans of one run are neighbours, and share a track. */
struct task_span {
    size_t task, group, track;
    uint64_t start, end;
    enum task_phase phase;
    enum attempt_result ending;
    uint32_t cpu_ms; /* of a run on a peer */
    bool continues;  /* the run of the span before it */
};

/* Zero it to start. */
struct logged_build {
    char dir[LIMIT_PATH];
    uint64_t date, length;
    uint32_t cpus;
    bool is_cut; /* the log was full, and later tasks are missing */
    VEC(struct logged_task) tasks;
    VEC(struct track_group) groups;
    VEC(struct task_span) spans;
    VEC(struct buildlog_sample) samples;
};

/* Free the build even after a failure. A last frame that is incomplete is passed over. */
int buildlog_parse(struct logged_build *build, struct span bytes, struct err *err);
/* This user's last build on this PC, whether or not the node still runs. */
int buildlog_load(struct logged_build *build, struct err *err);
void logged_build_free(struct logged_build *build);
