/* The trapped calls without a path that only a generic task may make, or that mean more for one. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/stdout.h"

#define TAKES_LOCK "it takes a lock, which would not be felt on the origin"

static const char *read_socket_path(const struct trap *trap, bool follow, struct path_arg *path)
{
    struct sockaddr_un name = {0};
    trap_read(trap, trap->call.data.args[1], &name,
              MIN_OF((uint32_t)trap->call.data.args[2], sizeof name - 1));
    *path = (struct path_arg){.dir_fd = AT_FDCWD, .follow = follow};
    return memcpy(path->text, name.sun_path, sizeof name.sun_path);
}

/* A socket that is left behind makes the task run locally, so only its own processes use this
 * one. */
static int bind_socket(struct sandbox *sandbox, struct trap *trap)
{
    struct path_arg name;
    struct resolution found;
    if (!*read_socket_path(trap, false, &name))
        return run_fall_back(sandbox, "it listens on an abstract socket");
    if (sys_path_resolve(sandbox, trap, &name, USE_CREATE, &found))
        return -1;
    return found.error == EEXIST ? trap_fail(trap, EADDRINUSE) : 0;
}

static int connect_socket(struct sandbox *sandbox, struct trap *trap)
{
    struct path_arg name;
    struct resolution found = {0};
    const char *path = read_socket_path(trap, true, &name);
    /* The C library tries its name services' daemons, and then reads the files. */
    if (text_ends_with(path, "/run/nscd/socket") ||
        text_starts_with(path, "/run/systemd/userdb/") ||
        text_starts_with(path, "/var/lib/sss/pipes/"))
        return trap_fail(trap, ENOENT);
    if (*path && sys_path_resolve(sandbox, trap, &name, USE_EXISTENCE, &found))
        return -1;
    if (*path && (found.error || changes_is_dirty(sandbox, found.entry)))
        return 0;
    return run_fall_back(sandbox, "it connects to the socket %s", path);
}

/* Without statx a caller asks again by stat, which has no time of birth or true time of access. A
 * library asks for every field, whatever its caller needs. */
static int query_times(struct sandbox *sandbox, struct trap *trap, uint32_t mask)
{
    if ((mask & STATX_BASIC_STATS) != STATX_BASIC_STATS || caller_is(sandbox, trap, "stat"))
        return run_fall_back(sandbox, "it asks when a file was made or read");
    return trap_fail(trap, ENOSYS);
}

/* Tools that walk a tree only tune themselves by it. */
static int query_volume(struct sandbox *sandbox, struct trap *trap, int fd, uint64_t address)
{
    struct stat status;
    const struct input_entry *entry = caller_entry(sandbox, trap, fd);
    if (!caller_stat(sandbox, trap, fd, &status))
        return 0;
    if (!entry)
        return caller_refuse(sandbox, trap);
    uint64_t device = changes_nearest_clean(sandbox, entry)->placed_attrs.device;
    if (S_ISDIR(status.st_mode) && device != sandbox->run.task.inheritance.volume_device)
        return trap_fail(trap, ENOSYS);
    return sys_stat_volume(sandbox, trap, entry, address);
}

/* Which of the task's outputs the descriptor is, if that is a file; else 0. */
static int output_file_behind(struct sandbox *sandbox, const struct trap *trap, int fd)
{
    struct stat status;
    bool is_file = caller_stat(sandbox, trap, fd, &status) && S_ISREG(status.st_mode);
    return is_file ? stdout_find(sandbox, &status) : 0;
}

int sys_generic_handle(struct sandbox *sandbox, struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    int output, fd = (int)args[0], type = (int)args[1] & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct stat status;
    switch (trap->call.data.nr) {
    case SYS_statx:
        return query_times(sandbox, trap, (uint32_t)args[3]);
    case SYS_fstatfs:
        return query_volume(sandbox, trap, fd, args[1]);
    case SYS_memfd_create:
        return caller_give_file(sandbox, trap, materialize_unnamed(sandbox, O_RDWR),
                                args[1] & MFD_CLOEXEC ? O_CLOEXEC : 0, "a file in memory");
    case SYS_fallocate:
        if (args[1] & ~(uint64_t)(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
            return SYS_UNHANDLED;
        /* A refused allocation leaves the disk as empty as it was. */
        if (!(args[1] & FALLOC_FL_PUNCH_HOLE) && changes_check_space(sandbox, args[3]))
            return -1;
        return sys_modify_stop_appending(sandbox, trap);
    case SYS_lseek: /* what a file held before the task added to it is a hole here */
        if (output_file_behind(sandbox, trap, fd))
            return run_fall_back(sandbox, "it looks for holes in its output");
        return sys_modify_stop_appending(sandbox, trap);
    case SYS_ftruncate: /* only what the task has added to its output is sent back */
        output = output_file_behind(sandbox, trap, fd);
        if (output && (off_t)args[1] <= sandbox->run.outputs[output].start)
            return run_fall_back(sandbox, "it empties its output");
        return sys_modify_stop_appending(sandbox, trap);
    case SYS_fstat:
        return sys_stat_fd(sandbox, trap, fd, args[1]);
    case SYS_fchmod:
    case SYS_utimensat:
        return sys_modify_fd(sandbox, trap);
    case SYS_fchown:
        return sys_modify_fd_owner(sandbox, trap, fd);
    case SYS_socket:
    case SYS_socketpair:
        if ((int)args[0] == AF_UNIX && (type == SOCK_STREAM || type == SOCK_SEQPACKET))
            return 0;
        return run_fall_back(sandbox, "it uses the network");
    case SYS_bind:
        return bind_socket(sandbox, trap);
    case SYS_connect:
        return connect_socket(sandbox, trap);
    case SYS_fgetxattr:
    case SYS_flistxattr:
        return caller_stat(sandbox, trap, fd, &status)
                   ? sys_xattr_read(sandbox, trap, caller_entry(sandbox, trap, fd))
                   : 0;
    case SYS_fsetxattr:
    case SYS_fremovexattr:
        return sys_xattr_check_write(sandbox, trap, caller_entry(sandbox, trap, fd))
                   ? -1
                   : sys_modify_fd(sandbox, trap);
    case SYS_flock:
        return run_fall_back(sandbox, TAKES_LOCK);
    case SYS_fcntl:
        if (args[1] != F_SETFL)
            return args[1] == F_SETLK || args[1] == F_SETLKW ? run_fall_back(sandbox, TAKES_LOCK)
                                                             : SYS_UNHANDLED;
        stdout_note_flags(sandbox);
        return args[2] & O_APPEND ? 0 : sys_modify_stop_appending(sandbox, trap);
    case SYS_ioctl:
        if ((unsigned)args[1] == FICLONE)
            return trap_fail(trap, EOPNOTSUPP);
        return (unsigned)args[1] == TIOCGPGRP ? trap_fail(trap, ENOTTY) : SYS_UNHANDLED;
    default:
        return SYS_UNHANDLED;
    }
}
