/* The remote side of `mesh explore`: a node with no sockets of its own, which lends to one origin.
 */
#pragma once

#include "node/explore/bootstrap.h"

/* Runs the node in this process. With -1 for `tunnel_fd` it is a job, and calls back. */
int remote_node_run(const struct bootstrap_params *params, int tunnel_fd, const char *dir,
                    struct err *err);
