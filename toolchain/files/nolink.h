#pragma once

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

/* openat that fails if any component is a link, so that a path which was judged by its spelling
 * cannot have been redirected since. */
static inline int open_without_links(int folder_fd, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, folder_fd, path, &how, sizeof how);
}
