#include "node/wrapper/child.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node/wrapper/find_program.h"
#include "node/wrapper/group_signals.h"

void child_add_forwarded_signals(sigset_t *set)
{
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM};
    for (size_t i = 0; i < COUNT_OF(forwarded); i++)
        sigaddset(set, forwarded[i]);
}

void child_release(const struct child *child)
{
    sigaction(SIGCHLD, &child->inherited_action, NULL);
    sigprocmask(SIG_SETMASK, &child->inherited_mask, NULL);
}

int child_start(struct child *child, const char *path, char **argv, bool watch_terminal,
                bool (*prepare)(void *context), void *context, struct err *err)
{
    *child = (struct child){0};
    sigemptyset(&child->awaited);
    sigaddset(&child->awaited, SIGCHLD);
    child_add_forwarded_signals(&child->awaited);
    if (watch_terminal) {
        sigaddset(&child->awaited, SIGTSTP);
        sigaddset(&child->awaited, SIGWINCH);
    }

    /* An ignored SIGCHLD would throw the exit status away. */
    struct sigaction by_default = {.sa_handler = SIG_DFL};
    sigaction(SIGCHLD, &by_default, &child->inherited_action);
    sigprocmask(SIG_BLOCK, &child->awaited, &child->inherited_mask);
    pid_t parent = getpid();
    child->pid = fork();
    if (child->pid > 0)
        return 0;
    if (child->pid < 0)
        err_system(err, "cannot start %s", path);
    child_release(child);
    if (child->pid < 0)
        return -1;

    /* SIGKILL cannot be passed on by hand. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    _exit(!prepare || prepare(context) ? program_exec(path, argv) : STATUS_NOT_EXECUTABLE);
}

static bool has_had_too(const struct child *child, const siginfo_t *info)
{
    int number = info->si_signo;
    /* The terminal signals the whole process group; only its hang-up may come to us alone. */
    bool went_to_group = group_signals_include(number) ||
                         (info->si_code == SI_KERNEL && number != SIGHUP && number != SIGALRM);
    return went_to_group && getpgid(child->pid) == getpgrp();
}

int child_wait(struct child *child, int timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    siginfo_t info;
    int number = sigtimedwait(&child->awaited, &info, timeout_ms < 0 ? NULL : &timeout);
    if (number < 0)
        return 0;
    if (number == SIGCHLD)
        child->has_ended = waitpid(child->pid, &child->wait_status, WNOHANG) == child->pid;
    else if (!has_had_too(child, &info))
        kill(child->pid, number);
    return number;
}

static void take_signal(int number)
{
    sigset_t only, before;
    sigemptyset(&only);
    sigaddset(&only, number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, &before);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

void child_suspend(const struct child *child)
{
    take_signal(SIGTSTP);
    kill(child->pid, SIGCONT);
}

int child_status(const struct child *child)
{
    int status = child->wait_status;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int child_end_alike(const struct child *child)
{
    if (WIFSIGNALED(child->wait_status)) {
        prctl(PR_SET_DUMPABLE, 0); /* our core dump would overwrite the child's */
        signal(WTERMSIG(child->wait_status), SIG_DFL);
        take_signal(WTERMSIG(child->wait_status));
    }
    return child_status(child);
}
