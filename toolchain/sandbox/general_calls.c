#include "toolchain/sandbox/general_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "toolchain/sandbox/change_calls.h"
#include "toolchain/sandbox/status_call.h"

/* Such a socket can never be bound or connected. */
static int make_socket(struct trap *trap, int family, int type)
{
    type &= ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (family == AF_UNIX && (type == SOCK_STREAM || type == SOCK_SEQPACKET))
        return 0;
    return run_unfit(trap->sandbox, "it uses the network");
}

/* The C library tries its name services' daemons, and then reads the files. */
static int connect_socket(struct trap *trap, uint64_t address, uint32_t size)
{
    struct sockaddr_un peer = {0};
    trap_read(trap, address, &peer, MIN_OF(size, sizeof peer - 1));
    if (text_ends_with(peer.sun_path, "/run/nscd/socket") ||
        text_starts_with(peer.sun_path, "/run/systemd/userdb/") ||
        text_starts_with(peer.sun_path, "/var/lib/sss/pipes/"))
        return trap_fail(trap, ENOENT);
    return run_unfit(trap->sandbox, "it connects to the socket %s", peer.sun_path);
}

static int list_groups(struct trap *trap, uint32_t room, uint64_t address)
{
    const struct persona *persona = &trap->sandbox->run.task.persona;
    struct span groups = span_of(persona->groups, persona->group_count * sizeof *persona->groups);
    if (room && room < persona->group_count)
        return trap_fail(trap, EINVAL);
    return room && !trap_write(trap, address, groups) ? trap_fail(trap, EFAULT)
                                                      : trap_return(trap, persona->group_count);
}

/* A mode alone takes a header and three entries. */
static bool is_extended_acl(const struct trap *trap)
{
    int call = trap->call.data.nr;
    bool sets = call == SYS_setxattr || call == SYS_lsetxattr || call == SYS_fsetxattr;
    return sets && trap->call.data.args[3] > 4 + 3 * 8;
}

/* Tools that copy a mode try it as an ACL first, and fall back on chmod. */
static int write_attribute(struct trap *trap, uint64_t address)
{
    char name[LIMIT_PATH];
    if (trap_read_text(trap, address, name) && text_starts_with(name, "system.posix_acl_") &&
        !is_extended_acl(trap))
        return trap_fail(trap, EOPNOTSUPP);
    return run_unfit(trap->sandbox, "it sets extended attributes");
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
    return run_unfit(trap->sandbox, "it takes a lock, which would not be felt at home");
}

bool general_calls_handle(struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    switch (trap->call.data.nr) {
    case SYS_fstat:
        status_call_by_descriptor(trap, (int)args[0], args[1]);
        break;
    case SYS_fchmod:
    case SYS_utimensat:
        change_calls_by_descriptor(trap);
        break;
    case SYS_fchown:
        if (!change_calls_check_owner(trap, 1))
            trap_return(trap, 0);
        break;
    case SYS_socket:
    case SYS_socketpair:
        make_socket(trap, (int)args[0], (int)args[1]);
        break;
    case SYS_connect:
        connect_socket(trap, args[1], (uint32_t)args[2]);
        break;
    case SYS_getgroups:
        list_groups(trap, (uint32_t)args[0], args[1]);
        break;
    case SYS_fgetxattr:
        trap_fail(trap, ENODATA);
        break;
    case SYS_setxattr:
    case SYS_lsetxattr:
    case SYS_fsetxattr:
    case SYS_removexattr:
    case SYS_lremovexattr:
    case SYS_fremovexattr:
        write_attribute(trap, args[1]);
        break;
    case SYS_flistxattr:
    case SYS_setpgid: /* tasks must stay in the sandbox's group, so signalling one goes home */
        trap_return(trap, 0);
        break;
#ifdef SYS_link
    case SYS_link:
#endif
    case SYS_linkat:
        run_unfit(trap->sandbox, "it makes a hard link");
        break;
    case SYS_flock:
        refuse_lock(trap);
        break;
    case SYS_fcntl:
        return (args[1] == F_SETLK || args[1] == F_SETLKW) && refuse_lock(trap);
    case SYS_ioctl:
        return handle_control(trap, (unsigned)args[1]);
    default:
        return false;
    }
    return true;
}
