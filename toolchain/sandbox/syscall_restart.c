#include "toolchain/sandbox/syscall_restart.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "toolchain/sandbox/syscall_table.h"

#if defined(__x86_64__) || defined(__aarch64__)

static bool read_registers(pid_t pid, struct user_regs_struct *registers)
{
    return !ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS,
                   &(struct iovec){registers, sizeof *registers});
}

/* A call that the supervisor has let through may really wait, as for a FIFO. */
static bool was_in_trap(const struct ptracee *tracee, int number, const uint64_t args[6])
{
    bool was_let_through = tracee->may_block && tracee->call.nr == number &&
                           !memcmp(tracee->call.args, args, sizeof tracee->call.args);
    return !was_let_through && syscall_table_traps(number, args);
}

#endif

#if defined(__x86_64__)

/* The kernel's own codes for a call that a signal has interrupted. */
#define ERESTARTSYS 512    /* it is made again only under SA_RESTART */
#define ERESTARTNOINTR 513 /* always */
#define ERESTARTNOHAND 514 /* unless a handler runs */

int syscall_restart(const struct ptracee *tracee)
{
    struct user_regs_struct r;
    if (!read_registers(tracee->pid, &r) || (int64_t)r.orig_rax < 0)
        return 0;
    int number = (int)r.orig_rax;
    int64_t result = (int64_t)r.rax, wanted = result;
    if (result == -ERESTARTSYS &&
        was_in_trap(tracee, number, (uint64_t[]){r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}))
        wanted = -ERESTARTNOINTR;
    /* Only a traced process is woken for a signal that it ignores, and these then give up. */
    if (result == -EINTR &&
        (number == SYS_epoll_wait || number == SYS_epoll_pwait || number == SYS_rt_sigtimedwait))
        wanted = -ERESTARTNOHAND;
    if (wanted != result)
        ptrace(PTRACE_POKEUSER, tracee->pid, offsetof(struct user_regs_struct, rax), wanted);
    return 0;
}

#elif defined(__aarch64__)

#define SVC 0xd4000001

/* The kernel has rewound the call already, and decides by what a tracer cannot change. */
int syscall_restart(const struct ptracee *tracee)
{
    struct user_regs_struct r;
    uint64_t args[6];
    if (!read_registers(tracee->pid, &r) ||
        (uint32_t)ptrace(PTRACE_PEEKTEXT, tracee->pid, r.pc, 0) != SVC)
        return 0;
    memcpy(args, r.regs, sizeof args);
    return was_in_trap(tracee, (int)r.regs[8], args) ? -1 : 0;
}

#else

int syscall_restart(const struct ptracee *tracee)
{
    (void)tracee;
    return -1;
}

#endif
