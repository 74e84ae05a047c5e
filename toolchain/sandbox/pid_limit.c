#include "toolchain/sandbox/pid_limit.h"

#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

void pid_limit_start(struct pid_limit *pid_limit, pid_t first)
{
    pid_limit->first = pid_limit->counted_up_to = first;
    pid_limit->spawned = 0;
    pid_limit->alive.count = 0;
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

static void count_range(struct pid_limit *pid_limit, pid_t from, pid_t to)
{
    for (pid_t pid = from; pid < to; pid++)
        if (pid != pid_limit->first && is_alive(pid))
            VEC_PUSH(pid_limit->alive, pid);
}

static bool count(struct pid_limit *pid_limit)
{
    pid_t from = pid_limit->counted_up_to + 1, latest = latest_number();
    if (latest < 0)
        return false;
    for (size_t i = pid_limit->alive.count; i--;)
        if (!is_alive(pid_limit->alive.items[i]))
            VEC_SWAP_REMOVE(pid_limit->alive, i);
    if (latest < from) { /* the numbers have wrapped round */
        count_range(pid_limit, from, from + 4 * LIMIT_TASK_PROCESSES);
        from = 2;
    }
    count_range(pid_limit, from, latest);
    pid_limit->counted_up_to = latest;
    pid_limit->spawned = 0;
    return true;
}

int pid_limit_admit(struct sandbox *sandbox)
{
    struct pid_limit *pid_limit = &sandbox->run.pid_limit;
    if (pid_limit->alive.count + pid_limit->spawned >= LIMIT_TASK_PROCESSES &&
        (!count(pid_limit) || pid_limit->alive.count >= LIMIT_TASK_PROCESSES))
        return run_fall_back(sandbox, "it runs more than %d processes at once",
                             LIMIT_TASK_PROCESSES);
    pid_limit->spawned++;
    return 0;
}
