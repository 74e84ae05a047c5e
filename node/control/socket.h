/* Both ends of the node's Unix socket, where neither talks to another user; of the system
 * service's, which is there for all of them; and of the one that either offers to containers. */
#pragma once

#include <sys/types.h>

#include "node/host/paths.h"

/* Each returns a close-on-exec descriptor, or -1. */

/* Replaces a stale socket, so hold the node's lock. The descriptor is non-blocking. */
int control_socket_listen(const struct paths *paths, struct err *err);
/* Waits only while the node's backlog is full, and not for long. */
int control_socket_connect(const char *dir, const char *name, struct err *err);

/* /run/mesh/socket, unless MESH_SERVICE_SOCKET names another. */
const char *control_service_path(void);
/* Replaces a stale socket, but not one that answers. The descriptor is non-blocking. */
int control_service_listen(struct err *err);
/* Refuses a socket that just anybody could have put there. err->number is ENOENT if no service
 * is running. */
int control_service_connect(struct err *err);

/* Below a node's local directory, or the service's. The socket has a directory to itself, for
 * containers to mount. The caller frees the path. */
char *control_container_path(const char *parent);
/* Replaces a stale socket. The descriptor is non-blocking. */
int control_container_listen(const char *path, struct err *err);
/* To paths_container_socket. */
int control_container_connect(struct err *err);

/* Fails unless the other end runs as this user. */
int control_socket_peer(int socket_fd, pid_t *pid, struct err *err);
