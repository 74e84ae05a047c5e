/* The trapped calls without a path that only a general task may make, or that mean more for one. */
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

#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/permissions.h"
#include "toolchain/sandbox/stdout.h"

static int make_socket(struct trap *trap, int family, int type)
{
    type &= ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (family == AF_UNIX && (type == SOCK_STREAM || type == SOCK_SEQPACKET))
        return 0;
    return run_fall_back(trap->sandbox, "it uses the network");
}

static const char *read_socket_path(const struct trap *trap, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){0};
    trap_read(trap, trap->call.data.args[1], name,
              MIN_OF((uint32_t)trap->call.data.args[2], sizeof *name - 1));
    return name->sun_path;
}

/* A socket that is left behind sends the task home, so only its own processes use this one. */
static int bind_socket(struct trap *trap)
{
    struct sockaddr_un name;
    struct resolution found;
    if (!*read_socket_path(trap, &name))
        return run_fall_back(trap->sandbox, "it listens on an abstract socket");
    if (operand_find(trap, (struct path_operand){NONE, 0, USE_CREATE, false}, name.sun_path,
                     &found))
        return -1;
    return found.error == EEXIST ? trap_fail(trap, EADDRINUSE) : 0;
}

static int connect_socket(struct trap *trap)
{
    struct sockaddr_un name;
    struct resolution found = {0};
    const char *path = read_socket_path(trap, &name);
    /* The C library tries its name services' daemons, and then reads the files. */
    if (text_ends_with(path, "/run/nscd/socket") ||
        text_starts_with(path, "/run/systemd/userdb/") ||
        text_starts_with(path, "/var/lib/sss/pipes/"))
        return trap_fail(trap, ENOENT);
    if (*path &&
        operand_find(trap, (struct path_operand){NONE, 0, USE_EXISTENCE, true}, path, &found))
        return -1;
    if (*path && (found.error || changes_is_dirty(trap->sandbox, found.entry)))
        return 0;
    return run_fall_back(trap->sandbox, "it connects to the socket %s", path);
}

/* Without statx a caller asks again by stat, which has no time of birth or true time of access. A
 * library asks for every field, whatever its caller needs. */
static int query_times(struct trap *trap, uint32_t mask)
{
    if ((mask & STATX_BASIC_STATS) != STATX_BASIC_STATS || trap_is_run_by(trap, "stat"))
        return run_fall_back(trap->sandbox, "it asks when a file was made or read");
    return trap_fail(trap, ENOSYS);
}

/* Tools that walk a tree only tune themselves by it. */
static int query_volume(struct trap *trap, int fd, uint64_t address)
{
    struct stat status;
    const struct input_entry *entry = trap_entry_of(trap, fd);
    if (!trap_stat(trap, fd, &status))
        return 0;
    if (!entry)
        return trap_refuse(trap);
    uint64_t device = changes_nearest_clean(trap->sandbox, entry)->placed_attrs.device;
    if (S_ISDIR(status.st_mode) && device != trap->sandbox->run.task.inheritance.volume_device)
        return trap_fail(trap, ENOSYS);
    return sys_stat_volume(trap, entry, address);
}

static int read_attributes(struct trap *trap, int fd)
{
    struct stat status;
    return trap_stat(trap, fd, &status) ? sys_xattr_read(trap, trap_entry_of(trap, fd)) : 0;
}

/* What a file held before the task added to it is a hole here. */
static int seek_hole(struct trap *trap, int fd)
{
    struct stat status;
    if (trap_stat(trap, fd, &status) && S_ISREG(status.st_mode) &&
        stdout_find(trap->sandbox, &status))
        return run_fall_back(trap->sandbox, "it looks for holes in its output");
    return sys_modify_stop_appending(trap);
}

/* Only what the task has added to its output is sent home. */
static int truncate_file(struct trap *trap, int fd, off_t size)
{
    struct stat status;
    int output = trap_stat(trap, fd, &status) && S_ISREG(status.st_mode)
                     ? stdout_find(trap->sandbox, &status)
                     : 0;
    if (output && size <= trap->sandbox->run.outputs[output].start)
        return run_fall_back(trap->sandbox, "it empties its output");
    return sys_modify_stop_appending(trap);
}

static int make_memory_file(struct trap *trap, uint32_t flags)
{
    return trap_return_file(trap, materialize_unnamed(trap->sandbox, O_RDWR),
                            flags & MFD_CLOEXEC ? O_CLOEXEC : 0, "a file in memory");
}

static bool handle_control(struct trap *trap, unsigned request)
{
    if (request == FICLONE)
        trap_fail(trap, EOPNOTSUPP);
    else if (request == TIOCGPGRP)
        trap_fail(trap, ENOTTY);
    return request == FICLONE || request == TIOCGPGRP;
}

static int refuse_lock(struct trap *trap)
{
    return run_fall_back(trap->sandbox, "it takes a lock, which would not be felt at home");
}

bool sys_generic_handle(struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    if (sys_stdin_handle(trap) || sys_process_handle(trap) || sys_inherited_handle(trap))
        return true;
    switch (trap->call.data.nr) {
    case SYS_statx:
        query_times(trap, (uint32_t)args[3]);
        break;
    case SYS_fstatfs:
        query_volume(trap, (int)args[0], args[1]);
        break;
    case SYS_memfd_create:
        make_memory_file(trap, (uint32_t)args[1]);
        break;
    case SYS_fallocate:
        if (args[1] & ~(uint64_t)(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
            return false;
        /* A refused allocation leaves the disk as empty as it was. */
        if (args[1] & FALLOC_FL_PUNCH_HOLE || !changes_check_space(trap->sandbox, args[3]))
            sys_modify_stop_appending(trap);
        break;
    case SYS_lseek:
        seek_hole(trap, (int)args[0]);
        break;
    case SYS_ftruncate:
        truncate_file(trap, (int)args[0], (off_t)args[1]);
        break;
    case SYS_fstat:
        sys_stat_fd(trap, (int)args[0], args[1]);
        break;
    case SYS_fchmod:
    case SYS_utimensat:
        sys_modify_fd(trap);
        break;
    case SYS_fchown:
        if (!sys_modify_refuse_stream(trap) &&
            !sys_modify_check_owner(trap, 1, trap_entry_of(trap, (int)args[0])))
            trap_return(trap, 0);
        break;
    case SYS_socket:
    case SYS_socketpair:
        make_socket(trap, (int)args[0], (int)args[1]);
        break;
    case SYS_bind:
        bind_socket(trap);
        break;
    case SYS_connect:
        connect_socket(trap);
        break;
    case SYS_fgetxattr:
    case SYS_flistxattr:
        read_attributes(trap, (int)args[0]);
        break;
    case SYS_fsetxattr:
    case SYS_fremovexattr:
        if (!sys_xattr_check_write(trap, trap_entry_of(trap, (int)args[0])))
            sys_modify_fd(trap);
        break;
    case SYS_flock:
        refuse_lock(trap);
        break;
    case SYS_fcntl:
        if (args[1] == F_SETFL && !(args[2] & O_APPEND))
            sys_modify_stop_appending(trap);
        if (args[1] == F_SETFL) {
            stdout_note_flags(trap->sandbox);
            return true;
        }
        return (args[1] == F_SETLK || args[1] == F_SETLKW) && refuse_lock(trap);
    case SYS_ioctl:
        return handle_control(trap, (unsigned)args[1]);
    default:
        return false;
    }
    return true;
}
