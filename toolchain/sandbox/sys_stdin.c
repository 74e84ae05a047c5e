/* The calls by which a general task may come to read its standard input. */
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
static void use(struct trap *trap, bool reads)
{
    struct stat status;
    const struct stdin_state *input = &trap->sandbox->run.input;
    if ((input->is_wanted && !reads) || !trap_stat(trap, STDIN_FILENO, &status))
        return;
    if (trap->caller)
        trap->caller->may_block = reads && !S_ISREG(status.st_mode);
    if (stdin_is(trap->sandbox, &status))
        stdin_want(trap->sandbox, reads);
}

/* While nothing waits for the input, there is nothing to learn from these. */
static bool may_start_input(const struct trap *trap)
{
    const struct sandbox_run *run = &trap->sandbox->run;
    return !run->input.is_wanted && run->task.inheritance.streams[0].kind != STREAM_NULL;
}

bool sys_stdin_handle(struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    switch (trap->call.data.nr) {
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_ppoll:
        if (may_start_input(trap) && polls_input(trap, args[0], (uint32_t)args[1]))
            use(trap, true);
        break;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:
        if (may_start_input(trap) && selects_input(trap, (int)args[0], args[1]))
            use(trap, true);
        break;
    case SYS_fcntl:
        if (args[1] != F_DUPFD && args[1] != F_DUPFD_CLOEXEC)
            return false;
        if (!(int)args[0])
            use(trap, false);
        return true;
    case SYS_ioctl:
        if ((unsigned)args[1] != FIONREAD)
            return false;
        if (!(int)args[0])
            use(trap, true);
        break;
#ifdef SYS_mmap
    case SYS_mmap:
        if (!(int)args[4] && !(args[3] & MAP_ANONYMOUS))
            use(trap, true);
        return false;
#endif
    case SYS_lseek: /* for data or a hole */
        if (!(int)args[0])
            use(trap, false);
        return false;
#ifdef SYS_dup2
    case SYS_dup2:
#endif
    case SYS_dup:
    case SYS_dup3:
        use(trap, false);
        return true;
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
        use(trap, true);
        break;
    default:
        return false;
    }
    return true;
}
