#include "toolchain/sandbox/resource_limits.h"

#include <errno.h>
#include <string.h>

#include "base/file.h"
#include "toolchain/sandbox/ptrace.h"

/* Containers allow a million open files or more, which no task uses. */
#define PLENTY_OF_FILES 65536

static int refuse(struct sandbox *sandbox, const char *what)
{
    struct err err;
    err_set(&err, "its limit on %s is lower than the command's", what);
    return run_fault(sandbox, &err);
}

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
    return refuse(sandbox, resource == RLIMIT_STACK    ? "the stack"
                           : resource == RLIMIT_NOFILE ? "open files"
                                                       : "memory, file size or processor time");
}

int resource_limits_inherit(struct sandbox *sandbox, struct ptracee *first)
{
    static const int enforced[] = {RLIMIT_STACK, RLIMIT_NOFILE, RLIMIT_AS,
                                   RLIMIT_DATA,  RLIMIT_FSIZE,  RLIMIT_CPU};
    char mode[8];
    memcpy(first->limits, sandbox->run.task.inheritance.limits, sizeof first->limits);
    /* Then any allocation may be refused, unseen. */
    if (file_read_line("/proc/sys/vm/overcommit_memory", mode, sizeof mode) && mode[0] == '2')
        return refuse(sandbox, "memory");
    for (size_t i = 0; i < COUNT_OF(enforced); i++)
        if (enforce(sandbox, first->pid, enforced[i], first->limits[enforced[i]].rlim_cur))
            return -1;
    return 0;
}

static int set_limit(struct trap *trap, struct ptracee *process, int resource,
                     struct rlimit64 limit)
{
    struct rlimit64 *present = &process->limits[resource];
    if (limit.rlim_cur > limit.rlim_max)
        return trap_fail(trap, EINVAL);
    if (limit.rlim_max > present->rlim_max)
        return trap->sandbox->run.task.credentials.uid ? trap_fail(trap, EPERM) : trap_refuse(trap);
    bool is_enforced = resource == RLIMIT_STACK || resource == RLIMIT_NOFILE;
    /* A crash goes home, so the limit on core files needs no enforcing. */
    if (!is_enforced && resource != RLIMIT_CORE && limit.rlim_cur != present->rlim_cur)
        return run_fall_back(trap->sandbox, "it sets a resource limit");
    if (is_enforced && enforce(trap->sandbox, process->pid, resource, limit.rlim_cur))
        return -1;
    *present = limit;
    return 0;
}

int resource_limits_call(struct trap *trap, pid_t process, uint64_t resource, uint64_t new_address,
                         uint64_t old_address)
{
    struct ptracee *owner = trap_process(trap, process);
    struct rlimit64 wanted;
    if (!owner)
        return trap_refuse(trap);
    if ((uint32_t)resource >= RLIM_NLIMITS)
        return trap_fail(trap, EINVAL);
    struct rlimit64 old = owner->limits[(uint32_t)resource];
    if (new_address && !trap_read(trap, new_address, &wanted, sizeof wanted))
        return trap_fail(trap, EFAULT);
    if (new_address && set_limit(trap, owner, (int)resource, wanted))
        return -1;
    if (trap->reply.error)
        return 0;
    return old_address ? trap_answer(trap, old_address, span_of(&old, sizeof old), 0)
                       : trap_return(trap, 0);
}
