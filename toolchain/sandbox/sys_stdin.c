/* The calls by which a generic task may come to read its standard input. */
#include "toolchain/sandbox/sys.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/sandbox/stdin.h"

#define MOST_POLLED 1024

static bool polls_input(const struct trap *trap, uint64_t address, uint32_t count)
{
    struct pollfd fds[MOST_POLLED];
    if (count > MOST_POLLED || (count && !trap_read(trap, address, fds, count * sizeof *fds)))
        return true;
    for (uint32_t i = 0; i < count; i++)
        if (!fds[i].fd && fds[i].events & (POLLIN | POLLRDNORM))
            return true;
    return false;
}

static bool selects_input(const struct trap *trap, int count, uint64_t address)
{
    unsigned long first;
    return count > 0 && address && trap_read(trap, address, &first, sizeof first) && first & 1;
}

/* `reads` is false for a call that only makes a read by another descriptor possible. */
static int use(struct sandbox *sandbox, struct trap *trap, bool reads)
{
    struct stat status;
    struct sandbox_run *run = &sandbox->run;
    if ((run->input.is_wanted && !reads) || !caller_stat(sandbox, trap, STDIN_FILENO, &status))
        return 0;
    if (run->ptracer.caller)
        run->ptracer.caller->may_block = reads && !S_ISREG(status.st_mode);
    return stdin_is(sandbox, &status) ? stdin_want(sandbox, reads) : 0;
}

/* While nothing waits for the input, there is nothing to learn from these. */
static bool may_start_input(struct sandbox *sandbox)
{
    const struct sandbox_run *run = &sandbox->run;
    return !run->input.is_wanted && run->task.inheritance.streams[0].kind != STREAM_NULL;
}

int sys_stdin_handle(struct sandbox *sandbox, struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    switch (trap->call.data.nr) {
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        if (may_start_input(sandbox) && polls_input(trap, args[0], (uint32_t)args[1]))
            use(sandbox, trap, true);
        return 0;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        if (may_start_input(sandbox) && selects_input(trap, (int)args[0], args[1]))
            use(sandbox, trap, true);
        return 0;
    case SYS_fcntl:
        if (args[1] != F_DUPFD && args[1] != F_DUPFD_CLOEXEC)
            return SYS_UNHANDLED;
        return (int)args[0] ? 0 : use(sandbox, trap, false);
    case SYS_ioctl:
        if ((unsigned)args[1] != FIONREAD)
            return SYS_UNHANDLED;
        return (int)args[0] ? 0 : use(sandbox, trap, true);
#ifdef SYS_mmap
    case SYS_mmap:
        if (!(int)args[4] && !(args[3] & MAP_ANONYMOUS))
            use(sandbox, trap, true);
        return SYS_UNHANDLED;
#endif
    case SYS_lseek: /* for data or a hole */
        if (!(int)args[0])
            use(sandbox, trap, false);
        return SYS_UNHANDLED;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup:
    case SYS_dup3:
        return use(sandbox, trap, false);
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_copy_file_range:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_tee:
    case SYS_epoll_ctl:
        return use(sandbox, trap, true);
    default:
        return SYS_UNHANDLED;
    }
}
