#include "node/host/daemonize.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/path.h"

/* The hard limit can be a billion, and some programs close descriptors by counting up to it. */
#define WANTED_DESCRIPTORS 65536
#define LOG_FILE_SIZE (1 * MIB)

void daemon_fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return;
}

static bool is_among(int fd, const int *list, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (list[i] == fd)
            return true;
    return false;
}

int daemon_close_inherited(const int *kept, size_t kept_count, struct err *err)
{
    DIR *listing = opendir("/proc/self/fd");
    if (!listing)
        return err_system(err, "/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(listing) && !is_among(fd, kept, kept_count))
            close(fd);
    }
    closedir(listing);
    return 0;
}

int daemon_detach(const int *kept, size_t kept_count, struct err *err)
{
    if (setsid() < 0)
        return err_system(err, "cannot leave the terminal");
    int nothing = open("/dev/null", O_RDWR);
    if (nothing < 0)
        return err_system(err, "/dev/null");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    return daemon_close_inherited(kept, kept_count, err);
}

/* See sd_notify(3), which would need libsystemd. */
void daemon_notify_ready(void)
{
    static const char ready[] = "READY=1";
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = path ? strlen(path) : 0;
    if (!length || length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path, path, length);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    sendto(fd, ready, sizeof ready - 1, 0, (struct sockaddr *)&address,
           (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length));
    close(fd);
}

/* Every waiting wrapper is a connection. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= WANTED_DESCRIPTORS)
        return;
    limit.rlim_cur = MIN_OF(limit.rlim_max, WANTED_DESCRIPTORS);
    setrlimit(RLIMIT_NOFILE, &limit);
}

int daemon_prepare(struct err *err)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
    return chdir("/") ? err_system(err, "cannot change to /") : 0;
}

int daemon_open_log(const struct paths *paths, struct err *err)
{
    struct stat about;
    char *path = path_join(paths->local, LOG_FILE_NAME), *older = mem_format("%s.1", path);
    if (!stat(path, &about) && about.st_size >= (off_t)LOG_FILE_SIZE)
        rename(path, older);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    int status = fd < 0 || dup2(fd, STDERR_FILENO) < 0 ? err_system(err, "%s", path) : 0;
    if (fd >= 0)
        close(fd);
    free(path);
    free(older);
    return status;
}

void daemon_rotate_log(const struct paths *paths)
{
    struct stat about;
    if (!fstat(STDERR_FILENO, &about) && (about.st_size >= (off_t)LOG_FILE_SIZE || !about.st_nlink))
        daemon_open_log(paths, NULL);
}
