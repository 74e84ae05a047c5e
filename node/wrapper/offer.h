/* Offering this process's command to the node. */
#pragma once

#include "node/wrapper/record.h"

/* Describes record->argv, run as `program`, waits for the node's answer and obeys it. True if the
 * command is done: its files and output are written and `record` has its status. Otherwise it is
 * to be run plainly, and `record` says why. */
/* `watcher_fd` gets the node's socket if the run at home is to be watched for the cache. */
bool offer_command(const char *program, struct record *record, int *watcher_fd);
