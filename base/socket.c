#include "base/socket.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

ssize_t socket_send(int socket_fd, const void *bytes, size_t size, int flags, int fd)
{
    union descriptor_space space = {.bytes = {0}};
    space.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = fd < 0 ? NULL : &space,
                             .msg_controllen = fd < 0 ? 0 : sizeof space};
    return sendmsg(socket_fd, &message, flags | MSG_NOSIGNAL);
}

ssize_t socket_receive(int socket_fd, void *bytes, size_t size, int flags, int *fd)
{
    if (!fd)
        return recv(socket_fd, bytes, size, flags);
    union descriptor_space space = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = sizeof space};
    ssize_t got = recvmsg(socket_fd, &message, flags | MSG_CMSG_CLOEXEC);
    if (got <= 0 || !CMSG_FIRSTHDR(&message))
        return got;
    if (*fd >= 0)
        close(*fd);
    memcpy(fd, CMSG_DATA(&space.header), sizeof *fd);
    return got;
}
