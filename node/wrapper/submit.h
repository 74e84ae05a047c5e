/* Submits this process's command to the node, and applies its result. */
#pragma once

#include "node/wrapper/streams.h"
#include "node/wrapper/task_log.h"

/* How a generic command is to be run. */
struct run_options {
    bool uses_cache;
    bool is_recipe;      /* a free local core will do, and a failure is confirmed there */
    uint32_t timeout_ms; /* of a test, which counts as a recipe too; see task.h */
    struct span peer;    /* the id of the only node that may run it, with no input or terminal */
};

/* Describes record->argv, run as `program`, waits for the node's answer and obeys it. True if the
 * command is done: its files and output are written and `record` has its status. Otherwise it is
 * to be run locally, and `record` says why and how. */
bool submit_compile(const char *program, struct task_log_entry *record);
/* The same for any command. One whose result was applied in part is done too, and has failed; so is
 * one that a signal has stopped. The caller closes `streams`. */
bool submit_generic(const char *program, const struct run_options *options, struct streams *streams,
                    struct task_log_entry *record);
/* Has the node log a compile that has run already, for the reason in `record`. */
void submit_after_local_run(const char *program, struct task_log_entry *record);
/* Tells the node that answered, if any, where the command ran and for how long. */
void submit_report_end(const struct task_log_entry *record);
/* The CONTROL_RUN. `options` is NULL for a compile. Opens `streams`, unless that is NULL. */
int submit_write_request(const char *program, char **argv, const struct run_options *options,
                         struct streams *streams, struct buf *request, struct err *err);
