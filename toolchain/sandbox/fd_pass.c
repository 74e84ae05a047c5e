#include "toolchain/sandbox/fd_pass.h"

#include <sys/socket.h>

#include "base/socket.h"

bool fd_pass_send(int socket_fd, int fd, void *record, size_t size)
{
    return socket_send(socket_fd, record, size, MSG_DONTWAIT, fd) == (ssize_t)size;
}

bool fd_pass_receive(int socket_fd, int *fd, void *record, size_t size)
{
    *fd = -1;
    return socket_receive(socket_fd, record, size, 0, fd) == (ssize_t)size;
}
