#pragma once

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The same a component at a time, for where there is no openat2, as under qemu-user. */
int open_nofollow_stepwise(int dir_fd, const char *path, int flags);

/* openat that fails if any component is a symlink, so that a path which was judged by its spelling
 * cannot have been redirected since. */
static inline int open_nofollow(int dir_fd, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd < 0 && errno == ENOSYS ? open_nofollow_stepwise(dir_fd, path, flags) : fd;
}
