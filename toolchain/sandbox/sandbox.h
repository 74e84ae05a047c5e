/* The state that a supervisor's parts share. */
#pragma once

#include <sys/stat.h>

#include "toolchain/cache/subject.h"
#include "toolchain/files/feed.h"
#include "toolchain/files/seen.h"
#include "toolchain/files/store.h"
#include "toolchain/mapper/graft.h"
#include "toolchain/sandbox/confine.h"
#include "toolchain/sandbox/protocol.h"
#include "toolchain/sandbox/shim/shortcut.h"
#include "toolchain/sandbox/view.h"
#include "toolchain/task.h"

/* A path that the task may have changed, and what was there before. */
struct touch {
    struct entry *entry;
    enum placed before;
    bool only_appends;
    struct stat status;
    struct hash hash; /* of a copy */
    int64_t noted_ns;
};

/* A folder of the origin's that was given a mode or a time, but still holds the origin's files. */
struct retouch {
    struct entry *entry;
    uint32_t mode_before;
    bool has_time;
    int64_t mtime_ns, noted_ns;
};

/* The task's processes and threads; see census.h. */
struct census {
    pid_t first, counted_up_to;
    unsigned spawned; /* since the last count */
    VEC(pid_t) alive;
};

/* One task. */
struct run {
    uint32_t number;
    struct task task;
    bool clock_is_fixed;
    struct entry *cwd; /* NULL once any process has changed folder */
    int streams[3];    /* what the task has as 0, 1 and 2 */
    struct census census;
    pid_t last_prober; /* it was refused the list of processors; see machine.c */
    struct seen seen;
    VEC(struct touch) touches;
    VEC(struct retouch) retouches;
    int64_t started_ns;      /* by the clock that stamps files */
    VEC(int64_t) late_times; /* of the origin's files, and no earlier than that */

    /* For the cache; see labels.h. */
    struct terms terms;
    struct trace trace, preprocessing;
    struct recipe loose;
    bool has_loose_key;
    bool saw_two_states; /* of one path */

    bool is_abandoned;
    enum run_ending ending;
    bool reads_output; /* what a file held before the task changed it may have mattered */
    bool read_clock;   /* that is why it was abandoned */
    struct err why;
};

struct memo_step {
    struct entry *entry;
    uint32_t id; /* 0 for an absence that was inferred */
};

struct memo_answer {
    uint32_t slot;
    const struct entry *from;
    const char *path; /* in the table */
    size_t first_step, end_step;
};

/* See memo.h. */
struct memo {
    struct memo_table *table;
    int used_fd;
    uint32_t text_size;
    VEC(struct memo_answer) answers;
    VEC(struct memo_step) steps;
    bool is_recording;
    bool is_preloaded; /* into the present task */
};

struct sandbox {
    int node_fd;
    struct shelf shelf;
    struct confinement confinement;
    struct buf filter, general_filter;
    bool needs_pinning;
    struct view view;
    struct memo memo;
    struct grafts grafts;
    VEC(struct entry *) bound;
    struct table by_inode; /* entries placed for files with several names */
    struct essences essences;
    bool is_tainted; /* something has run here besides this PC's own compilers */
    bool is_spent;   /* the tree can no longer be trusted: retire after this task */
    struct run run;
};

/* Ends the run early; the first cause stands. Both return -1. */
int run_unfit(struct sandbox *sandbox, const char *format, ...) PRINTF_LIKE(2, 3);
int run_fault(struct sandbox *sandbox, const struct err *cause);

/* Each has ended the run if it fails. An ask is followed by an await; a fetch waits itself. */
int sandbox_ask(struct sandbox *sandbox, const char *path, bool follow, enum want want);
int sandbox_await(struct sandbox *sandbox);
int sandbox_fetch(struct sandbox *sandbox, const struct fact *fact);
/* The next message that is not facts, which it learns. The caller frees `doc` on success. */
int sandbox_receive(struct sandbox *sandbox, struct buf *bytes, struct wire_doc *doc,
                    struct err *err);
