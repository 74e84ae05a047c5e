/* Passes a descriptor over a Unix packet socket, along with a fixed-size record. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "base/socket.h"

/* With an `fd` of -1, only the record is sent. Never blocks. */
static inline bool fd_pass_send(int socket_fd, int fd, void *record, size_t size)
{
    return socket_send(socket_fd, record, size, MSG_DONTWAIT, fd) == (ssize_t)size;
}

/* False at the end of the stream. `fd` is close-on-exec, or -1. */
static inline bool fd_pass_receive(int socket_fd, int *fd, void *record, size_t size)
{
    *fd = -1;
    return socket_receive(socket_fd, record, size, 0, fd) == (ssize_t)size;
}
