/* Writes the wrapper's task_event to MESH_LOG and to `mesh build`'s report. It never fails. */
#pragma once

#include "node/stats/task_event.h"
#include "node/wrapper/rustc_output.h"
#include "node/wrapper/verify.h"

struct task_log_entry {
    struct task_event event;
    struct comparison comparison; /* a peer's result that the local run is to check */
    struct early_output early;
    char **argv;           /* borrowed */
    bool is_generic;       /* of `mesh run`, or a recipe: it takes the whole environment along */
    bool is_test;          /* its time-out is running, so it waits for no job slot */
    bool has_core;         /* the node has kept one for its local run */
    bool must_trace;       /* the node wants that run traced, for the cache */
    bool is_probe;         /* see PLACE_PROBE */
    bool may_have_effects; /* some of a result has been applied */
    int node_fd;           /* of the node that answered for it, or 0 */
};

/* The report is a file of frames. Each has a task_event, and the variables that it did without. */
RECORD(task_report, (struct strings, withheld, .max = LIMIT_ARGUMENTS, .is_printable = true));

/* The file that MESH_LOG names, or NULL. */
const char *task_log_path(void);
void task_log_write(const struct task_log_entry *record);
/* Tells `mesh build`, if there is one and the command is a compile or a recipe, and tells the user
 * of `mesh run` which variables the command did without. It needs neither `ms` nor `status`, so
 * that a wrapper can report and then become the compiler. */
void task_log_report(const struct task_log_entry *record);

/* Appends a frame of the report. */
void task_log_format_report(const struct task_event *event, struct strings withheld,
                            struct buf *out);
/* Appends a line for the user, or nothing if there are no names. */
void task_log_describe_withheld(const struct strings *names, struct buf *out);
