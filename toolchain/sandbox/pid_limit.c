#include "toolchain/sandbox/pid_limit.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void census_start(struct census *census, pid_t first)
{
    census->first = census->counted_up_to = first;
    census->spawned = 0;
    census->alive.count = 0;
}

/* Orphans fall to the supervisor, which buries them here. */
static bool is_alive(pid_t pid)
{
    return waitpid(pid, NULL, WNOHANG | __WALL) != pid && !kill(pid, 0);
}

/* Numbers are handed out in order, so a new process shows how far they have got. */
static pid_t latest_number(void)
{
    pid_t pid = fork();
    if (!pid)
        syscall(SYS_exit_group, 0);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    return pid;
}

static void count_range(struct census *census, pid_t from, pid_t to)
{
    for (pid_t pid = from; pid < to; pid++)
        if (pid != census->first && is_alive(pid))
            VEC_PUSH(census->alive, pid);
}

static bool count(struct census *census)
{
    pid_t from = census->counted_up_to + 1, latest = latest_number();
    if (latest < 0)
        return false;
    for (size_t i = census->alive.count; i--;)
        if (!is_alive(census->alive.items[i]))
            VEC_SWAP_REMOVE(census->alive, i);
    if (latest < from) { /* the numbers have wrapped round */
        count_range(census, from, from + 4 * LIMIT_TASK_PROCESSES);
        from = 2;
    }
    count_range(census, from, latest);
    census->counted_up_to = latest;
    census->spawned = 0;
    return true;
}

int census_admit(struct sandbox *sandbox)
{
    struct census *census = &sandbox->run.census;
    if (census->alive.count + census->spawned >= LIMIT_TASK_PROCESSES &&
        (!count(census) || census->alive.count >= LIMIT_TASK_PROCESSES))
        return run_unfit(sandbox, "it runs more than %d processes at once", LIMIT_TASK_PROCESSES);
    census->spawned++;
    return 0;
}
