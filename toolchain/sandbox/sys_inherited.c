/* The calls by which a generic task reads what it has inherited; see inheritance.h. */
#include "toolchain/sandbox/sys.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#include "toolchain/sandbox/ptrace.h"

/* Containers allow a million open files or more, which no task uses. */
#define PLENTY_OF_FILES 65536

/* The kernel gives a priority that is never negative. */
#define PRIORITY_OF_NICE_0 20
#define LIMIT_IS_LOWER "its limit on %s is lower than the command's"

static int enforce(struct sandbox *sandbox, pid_t pid, int resource, uint64_t soft)
{
    struct rlimit64 real;
    if (prlimit64(pid, resource, NULL, &real))
        return 0;
    bool is_enough =
        real.rlim_max >= soft || (resource == RLIMIT_NOFILE && real.rlim_max >= PLENTY_OF_FILES);
    real.rlim_cur = MIN_OF(soft, real.rlim_max);
    if (is_enough && !prlimit64(pid, resource, &real, NULL))
        return 0;
    return run_fault(sandbox, LIMIT_IS_LOWER,
                     resource == RLIMIT_STACK    ? "the stack"
                     : resource == RLIMIT_NOFILE ? "open files"
                                                 : "memory, file size or processor time");
}

int sys_inherited_limits(struct sandbox *sandbox, struct ptracee *first)
{
    static const int enforced[] = {RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_AS,
                                   RLIMIT_DATA,  RLIMIT_FSIZE,  RLIMIT_CPU};
    char mode[8];
    memcpy(first->limits, sandbox->run.task.inheritance.limits, sizeof first->limits);
    /* Then any allocation may be refused, unseen. */
    if (file_read_line("/proc/sys/vm/overcommit_memory", mode, sizeof mode) && mode[0] == '2')
        return run_fault(sandbox, LIMIT_IS_LOWER, "memory");
    for (size_t i = 0; i < COUNT_OF(enforced); i++)
        if (enforce(sandbox, first->pid, enforced[i], first->limits[enforced[i]].rlim_cur))
            return -1;
    return 0;
}

static int set_limit(struct sandbox *sandbox, struct trap *trap, struct ptracee *process,
                     int resource, struct rlimit64 limit)
{
    struct rlimit64 *present = &process->limits[resource];
    if (limit.rlim_cur > limit.rlim_max)
        return trap_fail(trap, EINVAL);
    if (limit.rlim_max > present->rlim_max)
        return sandbox->run.task.credentials.uid ? trap_fail(trap, EPERM)
                                                 : caller_refuse(sandbox, trap);
    bool is_enforced = resource == RLIMIT_STACK || resource == RLIMIT_NOFILE;
    /* A crash is rerun locally, so the limit on core files needs no enforcing. */
    if (!is_enforced && resource != RLIMIT_CORE && limit.rlim_cur != present->rlim_cur)
        return run_fall_back(sandbox, "it sets a resource limit");
    if (is_enforced && enforce(sandbox, process->pid, resource, limit.rlim_cur))
        return -1;
    *present = limit;
    return 0;
}

/* Answers prlimit64. Either address may be 0. */
static int answer_limit(struct sandbox *sandbox, struct trap *trap, pid_t process,
                        uint64_t resource, uint64_t new_address, uint64_t old_address)
{
    struct ptracee *owner = ptrace_process(&sandbox->run.ptracer, process);
    struct rlimit64 wanted;
    if (!owner)
        return caller_refuse(sandbox, trap);
    if ((uint32_t)resource >= RLIM_NLIMITS)
        return trap_fail(trap, EINVAL);
    struct rlimit64 old = owner->limits[(uint32_t)resource];
    if (new_address && !trap_read(trap, new_address, &wanted, sizeof wanted))
        return trap_fail(trap, EFAULT);
    if (new_address && set_limit(sandbox, trap, owner, (int)resource, wanted))
        return -1;
    if (trap->reply.error)
        return 0;
    return old_address ? trap_answer(trap, old_address, span_of(&old, sizeof old), 0)
                       : trap_return(trap, 0);
}

static int list_groups(struct sandbox *sandbox, struct trap *trap, uint32_t capacity,
                       uint64_t address)
{
    const struct credentials *credentials = &sandbox->run.task.credentials;
    struct span groups =
        span_of(credentials->groups, credentials->group_count * sizeof *credentials->groups);
    if (capacity && capacity < credentials->group_count)
        return trap_fail(trap, EINVAL);
    return capacity ? trap_answer(trap, address, groups, credentials->group_count)
                    : trap_return(trap, credentials->group_count);
}

/* make and posix_spawn set the ids that they have. */
static int keep_ids(struct sandbox *sandbox, struct trap *trap, uint32_t own)
{
    for (int i = 0; i < 3; i++)
        if ((uint32_t)trap->call.data.args[i] != UINT32_MAX &&
            (uint32_t)trap->call.data.args[i] != own)
            return caller_refuse(sandbox, trap);
    return trap_return(trap, 0);
}

static int tell_cores(struct sandbox *sandbox, struct trap *trap, uint32_t capacity,
                      uint64_t address)
{
    const cpu_set_t *cores = &sandbox->run.task.inheritance.cores;
    size_t size = sizeof(long);
    for (size_t core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, cores))
            size = (core / (8 * sizeof(long)) + 1) * sizeof(long);
    if (capacity < size || capacity % sizeof(long))
        return trap_fail(trap, EINVAL);
    return trap_answer(trap, address, span_of(cores, size), (int64_t)size);
}

/* These name a process, which must be one of the task's. */
static int tell_of_process(struct sandbox *sandbox, struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    const struct inheritance *inheritance = &sandbox->run.task.inheritance;
    int number = trap->call.data.nr;
    pid_t pid = (pid_t)args[number == SYS_getpriority];
    const struct ptracee *process = ptrace_process(&sandbox->run.ptracer, pid);
    if (!process)
        return SYS_UNHANDLED;
    if (number == SYS_getpgid)
        return trap_return(trap, process->group);
    if (number == SYS_getsid)
        return trap_return(trap, inheritance->session);
    if (number == SYS_getpriority && args[0] == PRIO_PROCESS)
        return trap_return(trap, PRIORITY_OF_NICE_0 - (int64_t)inheritance->nice);
    if (number == SYS_sched_getaffinity)
        return tell_cores(sandbox, trap, (uint32_t)args[1], args[2]);
    if (number == SYS_sched_getscheduler)
        return trap_return(trap, inheritance->policy);
    if (number == SYS_sched_getparam && inheritance->policy != SCHED_FIFO &&
        inheritance->policy != SCHED_RR)
        return trap_answer(trap, args[1], span_of(&(int){0}, sizeof(int)), 0);
    return SYS_UNHANDLED;
}

int sys_inherited_handle(struct sandbox *sandbox, struct trap *trap)
{
    const __u64 *args = trap->call.data.args;
    const struct sandbox_run *run = &sandbox->run;
    const struct ptracee *self = ptrace_process(&run->ptracer, 0);
    const struct inheritance *inheritance = &run->task.inheritance;
    int number = trap->call.data.nr;
    /* `mesh each` is there to ask these of the lender. */
    if (run->task.shows_lender_name &&
        (number == SYS_uname || number == SYS_sysinfo || number == SYS_sched_getaffinity))
        return 0;
    switch (number) {
    case SYS_prlimit64:
        return answer_limit(sandbox, trap, (pid_t)args[0], args[1], args[2], args[3]);
#ifdef __LP64__
    case SYS_getrlimit:
        return answer_limit(sandbox, trap, 0, args[0], 0, args[1]);
    case SYS_setrlimit:
        return answer_limit(sandbox, trap, 0, args[0], args[1], 0);
#endif
    case SYS_getppid:
        if (self && self->pid == run->ptracer.first)
            trap_return(trap, run->task.inheritance.parent);
        return 0;
#ifdef SYS_getpgrp
    case SYS_getpgrp:
        return self ? trap_return(trap, self->group) : SYS_UNHANDLED;
#endif
    case SYS_getgroups:
        return list_groups(sandbox, trap, (uint32_t)args[0], args[1]);
    case SYS_setresuid:
        return keep_ids(sandbox, trap, run->task.credentials.uid);
    case SYS_setresgid:
        return keep_ids(sandbox, trap, run->task.credentials.gid);
    case SYS_capget: /* it has none, which is the truth unless it is root */
        return run->task.credentials.uid ? 0 : SYS_UNHANDLED;
    case SYS_uname:
        return trap_answer(trap, args[0], span_of(&inheritance->kernel, sizeof inheritance->kernel),
                           0);
    case SYS_sysinfo:
        return trap_answer(trap, args[0], span_of(&inheritance->system, sizeof inheritance->system),
                           0);
    default:
        return tell_of_process(sandbox, trap);
    }
}
