#include "node/control/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/path.h"
#include "base/str.h"

#define BACKLOG 65535 /* the kernel lowers it to net.core.somaxconn */
#define SERVICE_PATH "/run/mesh/socket"
#define SEND_TIMEOUT_SECONDS 5

/* sun_path holds 107 bytes; a longer path goes through the directory's descriptor. */
static struct sockaddr_un address_in(const char *dir, int dir_fd, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!text_format(address.sun_path, sizeof address.sun_path, "%s/%s", dir, name))
        text_format(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir_fd, name);
    return address;
}

static int abandon(int fd)
{
    if (fd >= 0)
        close(fd);
    return -1;
}

/* Closes `dir_fd`. */
static int listen_in(const char *dir, int dir_fd, const char *name, bool is_for_all,
                     struct err *err)
{
    struct sockaddr_un address = address_in(dir, dir_fd, name);
    unlinkat(dir_fd, name, 0);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    /* Not chmod, which would follow a symlink that a container had put in the socket's place. */
    mode_t mask = umask(is_for_all ? 0111 : 0177);
    bool is_bound = fd >= 0 && !bind(fd, (struct sockaddr *)&address, sizeof address);
    umask(mask);
    if (!is_bound || listen(fd, BACKLOG)) {
        err_system(err, "cannot open a socket in %s", dir);
        fd = abandon(fd);
    }
    close(dir_fd);
    return fd;
}

int control_socket_listen(const struct paths *paths, struct err *err)
{
    int dir_fd = paths_open_private(paths->local, err);
    return dir_fd < 0 ? -1 : listen_in(paths->local, dir_fd, paths->socket_name, false, err);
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

int control_socket_connect(const char *dir, const char *name, struct err *err)
{
    int dir_fd = paths_open_private(dir, err);
    if (dir_fd < 0)
        return -1;
    struct sockaddr_un address = address_in(dir, dir_fd, name);
    pid_t pid;
    int fd = new_client_socket();
    if (connect_in_time(fd, &address, err) || control_socket_peer(fd, &pid, err))
        fd = abandon(fd);
    close(dir_fd);
    return fd;
}

const char *control_service_path(void)
{
    const char *path = getenv("MESH_SERVICE_SOCKET");
    return path && path[0] == '/' ? path : SERVICE_PATH;
}

/* Only the directory's owner can have made a socket in it, and only root a directory in /run. */
static int open_service_dir(const char *dir, uid_t *owner, struct err *err)
{
    mode_t mode;
    int fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || paths_read_owner(fd, owner, &mode)) {
        err_system(err, "%s", dir);
        return abandon(fd);
    }
    if (!(mode & (S_IWGRP | S_IWOTH)))
        return fd;
    err_set(err,
            "others can write to %s, so a socket there may not be the service's; "
            "`chmod 755` it",
            dir);
    return abandon(fd);
}

static int check_service_peer(int fd, uid_t owner, struct err *err)
{
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}))
        return err_system(err, "cannot tell who is on the service's socket");
    if (peer.uid != owner && peer.uid != 0)
        return err_set(err, "%s is served by user %u, who does not own its directory",
                       control_service_path(), peer.uid);
    return 0;
}

int control_service_connect(struct err *err)
{
    const char *path = control_service_path();
    char *dir = path_parent(path);
    struct err cause = {0};
    uid_t owner = 0;
    int fd = -1, dir_fd = open_service_dir(dir, &owner, &cause);
    if (dir_fd >= 0) {
        struct sockaddr_un address = address_in(dir, dir_fd, path_name(path));
        fd = new_client_socket();
        if (connect_in_time(fd, &address, &cause) || check_service_peer(fd, owner, &cause))
            fd = abandon(fd);
        close(dir_fd);
    }
    free(dir);
    if (cause.number == ENOENT || cause.number == ECONNREFUSED) {
        err_set(&cause, "the system service is not running");
        cause.number = ENOENT;
    }
    if (fd < 0 && err)
        *err = cause;
    return fd;
}

int control_service_listen(struct err *err)
{
    const char *path = control_service_path();
    int fd = control_service_connect(NULL);
    if (fd >= 0) {
        err_set(err, "a system node is running already, at %s", path);
        return abandon(fd);
    }
    char *dir = path_parent(path);
    uid_t owner = 0;
    /* Whatever the umask. If this fails, so does what follows. */
    if (!mkdir(dir, 0755))
        chmod(dir, 0755);
    int dir_fd = open_service_dir(dir, &owner, err);
    if (dir_fd >= 0)
        fd = listen_in(dir, dir_fd, path_name(path), true, err);
    else
        err_wrap(err, "the service needs a directory of its own for its socket");
    free(dir);
    return fd;
}

char *control_container_path(const char *parent)
{
    return path_join(parent, "container/socket");
}

/* A container's user may have any number. It is the directory above that keeps others out. */
int control_container_listen(const char *path, struct err *err)
{
    char *dir = path_parent(path);
    if (!mkdir(dir, 0755))
        chmod(dir, 0755);
    int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int fd = dir_fd < 0 ? err_system(err, "%s", dir)
                        : listen_in(dir, dir_fd, path_name(path), true, err);
    free(dir);
    return fd;
}

int control_container_connect(struct err *err)
{
    const char *path = paths_container_socket();
    char *dir = path_parent(path);
    int dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC), fd = new_client_socket();
    struct sockaddr_un address = address_in(dir, dir_fd, path_name(path));
    if (connect_in_time(fd, &address, err)) {
        err_wrap(err, "%s", path);
        fd = abandon(fd);
    }
    abandon(dir_fd);
    free(dir);
    return fd;
}

int control_socket_peer(int socket_fd, pid_t *pid, struct err *err)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
        return err_system(err, "cannot tell who is on the node's socket");
    if (peer.uid != paths_user())
        return err_set(err, "the other end of the node's socket belongs to user %u", peer.uid);
    *pid = peer.pid;
    return 0;
}
