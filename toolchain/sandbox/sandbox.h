/* The state that a supervisor's parts share. */
#pragma once

#include <linux/seccomp.h>
#include <sys/stat.h>

#include "toolchain/action/task.h"
#include "toolchain/cache/fs_view.h"
#include "toolchain/cas/cas.h"
#include "toolchain/inputs/fact_sync.h"
#include "toolchain/inputs/observations.h"
#include "toolchain/preload/path_hooks.h"
#include "toolchain/sandbox/cross_mount.h"
#include "toolchain/sandbox/input_tree.h"
#include "toolchain/sandbox/namespaces.h"
#include "toolchain/sandbox/protocol.h"

/* A path that the task may have changed, and what was there before. */
struct touch {
    struct entry *entry;
    enum placed before;
    bool only_appends;
    bool may_exist;    /* a directory that mkdir -p made, which another task may make as well */
    bool has_differed; /* another file, or none, has been seen there since */
    struct stat status;
    struct hash hash; /* of a copy */
    int64_t noted_ns;
    uint32_t fact_id;
    uint32_t blocks; /* at home */
    struct traits traits;
};

/* A directory of the origin's that was given a mode or a time, but still holds the origin's files.
 */
struct retouch {
    struct entry *entry;
    uint32_t mode_before;
    bool has_time;
    int64_t mtime_ns, noted_ns;
};

/* A compile's processes and threads; see census.h. */
struct census {
    pid_t first, counted_up_to;
    unsigned spawned; /* since the last count */
    VEC(pid_t) alive;
};

/* A process or thread of a general task; see tracer.h. */
struct tracee {
    pid_t pid, process;
    pid_t group; /* these two count for a process's first thread */
    struct rlimit64 limits[RLIM_NLIMITS];
    struct seccomp_data call; /* its last trap */
    uint64_t signalled_ms;    /* when the task last sent it a signal */
    bool may_block;           /* in that call, which the kernel went on with */
    uint64_t clone_flags;
    bool is_cloning, expects_kill, wants_release, is_released;
};

struct tracer {
    int signal_fd;
    pid_t first;
    VEC(struct tracee) tracees;
    VEC(pid_t) unfollowed; /* dead or untraced, and perhaps gone */
    struct table ever;     /* their numbers */
    unsigned untraced;
    uint64_t signals_from_home; /* signal N is bit N - 1 */
    bool has_ended;             /* the first has */
    int wait_status;
    struct rusage usage;
};

/* See input.h and output.h. A descriptor of 0 is none. */
struct input {
    int writer_fd, others[2];
    struct stat status, others_status;
    bool is_wanted, is_awaited;
    uint64_t received, filled_ms;
};

struct output {
    int file_fd, pipe_fd;
    struct stat status;         /* of what the task has */
    off_t start, sent, drained; /* in the file */
    struct hasher hasher;       /* of what was sent */
};

/* Since when a task has changed nothing but by appending, and what it has done meanwhile. */
struct wait_sample {
    uint64_t at_ms, since_ms, cpu_ms, changes, appends;
    uint64_t repeated_looks,
        failed_looks; /* at what had not changed; the second is part of the first */
};

/* One task. */
struct run {
    uint32_t number;
    struct task task;
    bool clock_is_fixed;
    struct entry *cwd; /* NULL once any process has changed directory */
    int streams[3];    /* what the task has as 0, 1 and 2 */
    int stream_flags[3];
    bool has_stream_flags;
    struct census census;
    pid_t last_prober; /* it was refused the list of processors; see machine.c */
    struct seen seen;
    VEC(struct touch) touches;
    VEC(struct retouch) retouches;
    int64_t started_ns;      /* by the clock that stamps files */
    VEC(int64_t) late_times; /* of the origin's files, and no earlier than that */

    bool has_trapped;

    /* For a general task. */
    bool is_live; /* its wrapper's messages are for it */
    uint64_t started_ms;
    struct tracer tracer;
    struct input input;
    struct output outputs[3]; /* by descriptor */
    bool is_streaming, output_is_on_its_way;
    struct table sources;   /* touched entries, by the sandbox's inode that each had */
    bool is_making_parents; /* in the present call */
    bool has_removed_link, has_touched_attributes;
    pid_t threads_listed_of;

    /* See checkpoint.h. */
    uint32_t epoch; /* new with each */
    uint64_t checked_ms, answered_ms, open_files_checked_ms;
    const struct entry *last_confirmed;
    struct seen required;
    struct wait_sample wait_sample;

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
/* Waits for facts or a message from the wrapper, and takes that in. */
int sandbox_attend(struct sandbox *sandbox);
/* The next message of any other kind. The caller frees `doc` on success. */
int sandbox_receive(struct sandbox *sandbox, struct buf *bytes, struct wire_doc *doc,
                    struct err *err);
