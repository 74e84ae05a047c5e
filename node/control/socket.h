/* The node's Unix socket, for both of its ends. Neither talks to another user. */
#pragma once

#include <sys/types.h>

#include "node/host/folders.h"

/* Each returns a close-on-exec descriptor, or -1. */

/* Replaces a stale socket, so hold the node's lock. The descriptor is non-blocking. */
int control_socket_listen(const struct folders *folders, struct err *err);
/* Waits only while the node's backlog is full, and not for long. */
int control_socket_connect(const char *folder, const char *name, struct err *err);

/* Fails unless the other end runs as this user. */
int control_socket_peer(int socket_fd, pid_t *pid, struct err *err);
