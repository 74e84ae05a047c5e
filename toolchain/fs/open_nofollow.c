#include "toolchain/fs/open_nofollow.h"

#include "toolchain/fs/path_iter.h"

/* Closes `fd`, and keeps errno. */
static int give_way(int fd, int result)
{
    int error = errno;
    close(fd);
    errno = error;
    return result;
}

int open_stepwise(int dir_fd, const char *path, int flags)
{
    struct walk walk;
    int fd = openat(dir_fd, path[0] == '/' ? "/" : ".", O_PATH | O_CLOEXEC);
    walk_start(&walk, path);
    while (fd >= 0 && walk_next(&walk)) {
        if (!walk.needs_dir)
            return give_way(fd, openat(fd, walk.name, flags | O_NOFOLLOW | O_CLOEXEC));
        fd = give_way(fd, openat(fd, walk.name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    }
    if (fd < 0)
        return -1;
    errno = walk.error;
    return give_way(fd, walk.error ? -1 : openat(fd, ".", flags | O_CLOEXEC));
}
