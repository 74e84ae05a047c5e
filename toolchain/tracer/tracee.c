/* Looking into the process that waits in a trap. */
#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "toolchain/tracer/state.h"

bool tracee_read(const struct trap *trap, uint64_t address, void *out, size_t size)
{
    struct iovec here = {out, size};
    struct iovec there = {(void *)(uintptr_t)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    return process_vm_readv((pid_t)trap->call.pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static void name_link(const struct trap *trap, int fd, char out[48])
{
    if (fd == AT_FDCWD)
        text_format(out, 48, "/proc/%u/cwd", trap->call.pid);
    else
        text_format(out, 48, "/proc/%u/fd/%d", trap->call.pid, fd);
}

bool tracee_status(const struct trap *trap, int fd, struct stat *status)
{
    char link[48];
    name_link(trap, fd, link);
    return !stat(link, status);
}

bool tracee_dir(struct tracer *tracer, const struct trap *trap, int fd, char out[LIMIT_PATH])
{
    char link[48];
    name_link(trap, fd, link);
    ssize_t length = readlink(link, out, LIMIT_PATH - 1);
    out[length > 0 ? length : 0] = '\0';
    if (out[0] == '/' && !text_ends_with(out, " (deleted)"))
        return true;
    mark_uncacheable(tracer->accesses, "it used a directory that has no path");
    return false;
}

bool tracee_path(struct tracer *tracer, const struct trap *trap, int dir_fd, uint64_t address,
                 char out[LIMIT_PATH])
{
    char dir[LIMIT_PATH], name[LIMIT_PATH];
    if (!address)
        return false;
    if (!trap_read_text(trap, address, out)) {
        mark_uncacheable(tracer->accesses, "it passed a path that cannot be read");
        return false;
    }
    if (!out[0] || out[0] == '/' || (dir_fd == AT_FDCWD && !tracer->has_moved))
        return out[0];
    if (!tracee_dir(tracer, trap, dir_fd, dir))
        return false;
    /* The watcher is still in the directory where the command started. */
    if (getcwd(name, sizeof name) && !strcmp(name, dir))
        return true;
    tracer->accesses->left_its_dir = true;
    text_copy(name, sizeof name, out);
    if (text_format(out, LIMIT_PATH, "%s/%s", dir[1] ? dir : "", name))
        return true;
    mark_uncacheable(tracer->accesses, "it used a path that is too long");
    return false;
}
