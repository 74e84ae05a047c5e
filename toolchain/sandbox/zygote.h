/* The process that forks a node's supervisors. It leads their session, which makes them one
 * scheduling group apart from the node, and it has never held the key. */
#pragma once

#include "base/err.h"

/* On the node's side: hands the zygote the supervisor's end of a new socket. */
int zygote_spawn(int zygote_fd, int socket_fd, struct err *err);
/* In the zygote. Returns in each child, with its socket, and exits once the node has gone. */
int zygote_serve(int node_fd);
