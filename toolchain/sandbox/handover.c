#include "toolchain/sandbox/handover.h"

#include <string.h>
#include <sys/socket.h>

union descriptor_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool handover_send(int socket_fd, int fd, void *record, size_t size)
{
    union descriptor_space space = {.bytes = {0}};
    space.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&space.header), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){record, size},
                             .msg_iovlen = 1,
                             .msg_control = fd < 0 ? NULL : &space,
                             .msg_controllen = fd < 0 ? 0 : sizeof space};
    return sendmsg(socket_fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == (ssize_t)size;
}

bool handover_receive(int socket_fd, int *fd, void *record, size_t size)
{
    union descriptor_space space = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){record, size},
                             .msg_iovlen = 1,
                             .msg_control = &space,
                             .msg_controllen = sizeof space};
    *fd = -1;
    if (recvmsg(socket_fd, &message, MSG_CMSG_CLOEXEC) != (ssize_t)size)
        return false;
    if (CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA(&space.header), sizeof *fd);
    return true;
}
