/* A generic task's calls that start, signal, group and trace processes, or map much memory. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "toolchain/sandbox/ptrace.h"
#include "toolchain/sandbox/syscall_table.h"

/* The kernel's groups are left alone: the lender ends and renices a sandbox by its one group. */
static int set_group(struct sandbox *sandbox, struct trap *trap, pid_t pid, pid_t group)
{
    struct ptracee *process = ptrace_process(&sandbox->run.ptracer, pid);
    const struct sandbox_run *run = &sandbox->run;
    if (!process || process->pid == run->task.inheritance.session ||
        (group && group != run->task.inheritance.group &&
         !ptrace_has_ever_had(&run->ptracer, group)))
        return caller_refuse(sandbox, trap);
    process->group = group ? group : process->pid;
    return trap_return(trap, 0);
}

static int send_signal(struct sandbox *sandbox, struct trap *trap, pid_t target, int number)
{
    struct ptracer *ptracer = &sandbox->run.ptracer;
    const struct ptracee *self = ptrace_process(&sandbox->run.ptracer, 0);
    if (!target && self)
        target = -self->group;
    /* The number may be that of a process on the origin, as from a pid file. */
    if (target == INT32_MIN || !ptrace_has_ever_had(ptracer, target < 0 ? -target : target))
        return run_fall_back(sandbox, "it signals a process or group that is not its own");
    if (number < 0 || number >= NSIG)
        return trap_fail(trap, EINVAL);
    if (target < 0)
        return ptrace_signal(ptracer, target, number) ? trap_return(trap, 0)
                                                      : trap_fail(trap, ESRCH);
    ptrace_expect_signal(sandbox, target, number);
    return 0;
}

/* A sanitizer's leak check stops the program's threads from an untraced process of its own. */
static int check_ptrace(struct sandbox *sandbox, struct trap *trap, uint64_t request, pid_t target)
{
    bool only_looks = request == PTRACE_ATTACH || request == PTRACE_DETACH ||
                      request == PTRACE_CONT || request == PTRACE_GETREGSET;
#ifdef PT_GETREGS
    only_looks |= request == PTRACE_GETREGS;
#endif
    if (sandbox->run.ptracer.caller || !only_looks ||
        !ptrace_has_ever_had(&sandbox->run.ptracer, target))
        return caller_refuse(sandbox, trap);
    return request == PTRACE_ATTACH ? ptrace_release(sandbox, target) : 0;
}

/* A program that is refused memory fails in its own way, which the status need not show. */
static int check_memory(struct sandbox *sandbox, uint64_t size)
{
    if (size < CALL_LARGE_MAPPING)
        return 0;
    void *trial = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial != MAP_FAILED)
        return munmap(trial, size);
    return run_fall_back(sandbox, "it needs %ju MB at once, which the peer lacks",
                         (uintmax_t)size >> 20);
}

int sys_process_handle(struct sandbox *sandbox, struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    switch (trap->call.data.nr) {
    case SYS_kill:
        return send_signal(sandbox, trap, (pid_t)args[0], (int)args[1]);
    case SYS_setpgid:
        return set_group(sandbox, trap, (pid_t)args[0], (pid_t)args[1]);
    case SYS_ptrace:
        return check_ptrace(sandbox, trap, args[0], (pid_t)args[1]);
#ifdef SYS_mmap
    case SYS_mmap:
        return args[2] & PROT_WRITE && !(args[3] & MAP_NORESERVE) ? check_memory(sandbox, args[1])
                                                                  : 0;
#endif
    case SYS_mprotect:
        return args[2] & PROT_WRITE ? check_memory(sandbox, args[1]) : 0;
    case SYS_mremap:
        return check_memory(sandbox, args[2] - MIN_OF(args[1], args[2]));
    default:
        return SYS_UNHANDLED;
    }
}
