/* Offering this process's command to the node. */
#pragma once

#include "base/err.h"
#include "node/wrapper/streams.h"
#include "node/wrapper/task_log.h"

/* How a command that is not a compile is to be run. */
struct run_options {
    bool uses_cache;
    bool is_recipe;   /* a free core at home will do, and a failure is confirmed there */
    struct span peer; /* the id of the only node that may run it, with no input or terminal */
};

/* Describes record->argv, run as `program`, waits for the node's answer and obeys it. True if the
 * command is done: its files and output are written and `record` has its status. Otherwise it is
 * to be run plainly, and `record` says why. */
/* `report_fd` gets the node's socket if the run at home is to be watched for the cache. */
bool submit_compile(const char *program, struct task_log_entry *record, int *report_fd);
/* The same for any command. One whose result was applied in part is done too, and has failed; so is
 * one that a signal has stopped. The caller closes `streams`. */
bool submit_generic(const char *program, const struct run_options *options, struct streams *streams,
                    struct task_log_entry *record);
/* Tells the node that answered, if any, where the command ran and for how long. */
void submit_report_end(const struct task_log_entry *record);
/* The message for the node. `wishes` is NULL for a compile. */
int submit_write_request(const char *program, char **argv, const struct run_options *options,
                         struct buf *request, struct err *err);
