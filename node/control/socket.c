#include "node/control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/text.h"

#define BACKLOG 65535 /* the kernel lowers it to net.core.somaxconn */
#define SEND_TIMEOUT_SECONDS 5

/* sun_path holds 107 bytes; a longer path goes through the folder's descriptor. */
static struct sockaddr_un address_in(const char *folder, int folder_fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!text_format(address.sun_path, sizeof address.sun_path, "%s/%s", folder, name))
        text_format(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder_fd,
                    name);
    return address;
}

static int abandon(int fd)
{
    if (fd >= 0)
        close(fd);
    return -1;
}

int control_socket_listen(const struct folders *folders, struct err *err)
{
    int folder_fd = folders_open_private(folders->local, err);
    if (folder_fd < 0)
        return -1;
    struct sockaddr_un address = address_in(folders->local, folder_fd, folders->socket_name);
    unlinkat(folder_fd, folders->socket_name, 0);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, BACKLOG)) {
        err_system(err, "cannot open a socket in %s", folders->local);
        fd = abandon(fd);
    }
    close(folder_fd);
    return fd;
}

/* A caller whose standard streams are closed must not find the socket in their place. */
static int new_client_socket(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

static int connect_in_time(int fd, const struct sockaddr_un *address, struct err *err)
{
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout))
        return err_system(err, "cannot open a socket");
    while (connect(fd, (const struct sockaddr *)address, sizeof *address)) {
        if (errno == EAGAIN)
            return err_set(err, "the node does not answer");
        if (errno != EINTR)
            return err_system(err, "cannot reach the node");
    }
    return 0;
}

int control_socket_connect(const char *folder, const char *name, struct err *err)
{
    int folder_fd = folders_open_private(folder, err);
    if (folder_fd < 0)
        return -1;
    struct sockaddr_un address = address_in(folder, folder_fd, name);
    pid_t pid;
    int fd = new_client_socket();
    if (connect_in_time(fd, &address, err) || control_socket_peer(fd, &pid, err))
        fd = abandon(fd);
    close(folder_fd);
    return fd;
}

int control_socket_peer(int socket_fd, pid_t *pid, struct err *err)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
        return err_system(err, "cannot tell who is on the node's socket");
    if (peer.uid != geteuid())
        return err_set(err, "the other end of the node's socket belongs to user %u", peer.uid);
    *pid = peer.pid;
    return 0;
}
