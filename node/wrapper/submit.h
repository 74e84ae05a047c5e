/* Offering this process's command to the node. */
#pragma once

#include "base/err.h"
#include "node/wrapper/task_log.h"
#include "node/wrapper/streams.h"

/* How a command that is not a compile is to be run. */
struct wishes {
    bool uses_cache;
    bool is_recipe;   /* a free core at home will do, and a failure is confirmed there */
    struct span peer; /* the id of the only node that may run it, with no input or terminal */
};

/* Describes record->argv, run as `program`, waits for the node's answer and obeys it. True if the
 * command is done: its files and output are written and `record` has its status. Otherwise it is
 * to be run plainly, and `record` says why. */
/* `watcher_fd` gets the node's socket if the run at home is to be watched for the cache. */
bool offer_command(const char *program, struct record *record, int *watcher_fd);
/* The same for any command. One whose result was applied in part is done too, and has failed; so is
 * one that a signal has stopped. The caller closes `streams`. */
bool offer_general(const char *program, const struct wishes *wishes, struct streams *streams,
                   struct record *record);
/* Tells the node that answered, if any, where the command ran and for how long. */
void offer_tell_end(const struct record *record);
/* The message for the node. `wishes` is NULL for a compile. */
int offer_write(const char *program, char **argv, const struct wishes *wishes, struct buf *request,
                struct err *err);
