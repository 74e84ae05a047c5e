/* Passes a descriptor over a Unix packet socket, along with a fixed-size record. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* With an `fd` of -1, only the record is sent. Never blocks. */
bool fd_pass_send(int socket_fd, int fd, void *record, size_t size);
/* False at the end of the stream. `fd` is close-on-exec, or -1. */
bool fd_pass_receive(int socket_fd, int *fd, void *record, size_t size);
