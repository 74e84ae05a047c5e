/* send() and recv() that can pass a descriptor along on a Unix socket. */
#pragma once

#include <sys/types.h>

/* With an `fd` of -1, only the bytes are sent. Never raises SIGPIPE. */
ssize_t socket_send(int socket_fd, const void *bytes, size_t size, int flags, int fd);
/* A descriptor that arrives is close-on-exec and replaces `*fd`, which is closed unless it is -1.
 * With a NULL `fd` none is accepted. */
ssize_t socket_receive(int socket_fd, void *bytes, size_t size, int flags, int *fd);
