/* Runs a compile at home under watch, and tells the node what it did, for the cache. */
#pragma once

#include "base/str.h"
#include "node/wrapper/child.h"

/* Runs the preprocessor's command quietly, and sends its output. If a signal ends that, it ends
 * this process too. */
int traced_report_preprocess(int node_fd, const char *path, const struct strings *argv,
                             struct err *err);
/* Fails, having run nothing, if the command cannot be watched. */
int traced_report_compile(int node_fd, const char *path, char **argv, struct child *ended);
