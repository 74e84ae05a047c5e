#include "toolchain/fs/open_nofollow.h"

#include "base/file.h"
#include "toolchain/fs/path_iter.h"

/* Closes `fd`, and keeps errno. */
static int close_and_return(int fd, int result)
{
    file_close(fd);
    return result;
}

int open_nofollow_stepwise(int dir_fd, const char *path, int flags)
{
    struct path_iter iter;
    int fd = openat(dir_fd, path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    path_iter_start(&iter, path);
    while (fd >= 0 && path_iter_next(&iter)) {
        if (!iter.needs_dir)
            return close_and_return(fd, openat(fd, iter.name, flags | O_NOFOLLOW | O_CLOEXEC));
        fd = close_and_return(fd,
                              openat(fd, iter.name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    }
    if (fd < 0)
        return -1;
    errno = iter.error;
    return close_and_return(fd, iter.error ? -1 : openat(fd, ".", flags | O_CLOEXEC));
}
