#include "toolchain/fs/open_writers.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdint.h>
#include <sys/vfs.h>
#include <time.h>

/* The kernel cleans a dirty page after about 35 s, and the next write to that is stamped. */
#define DIRTY_SECONDS 60

static bool is_on(int fd, uint32_t magic)
{
    struct statfs volume;
    return !fstatfs(fd, &volume) && (uint32_t)volume.f_type == magic;
}

bool open_writers_keep_times(int fd)
{
    return is_on(fd, TMPFS_MAGIC);
}

bool open_writers_possible(int fd, const struct stat *status)
{
    /* Its stat writes dirty pages out first, and its leases mean something else. */
    if (is_on(fd, NFS_SUPER_MAGIC))
        return false;
    /* A read lease is refused while anybody has the file open for writing, or mapped so. One who
     * opens it in this moment sends us a signal, and SIGURG is ignored by default. */
    if (!fcntl(fd, F_SETSIG, SIGURG) && !fcntl(fd, F_SETLEASE, F_RDLCK)) {
        fcntl(fd, F_SETLEASE, F_UNLCK);
        return false;
    }
    /* Only its owner may ask. */
    return errno == EAGAIN || open_writers_keep_times(fd) ||
           time(NULL) - status->st_ctim.tv_sec < DIRTY_SECONDS;
}
