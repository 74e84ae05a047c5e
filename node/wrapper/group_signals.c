#include "node/wrapper/group_signals.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node/host/daemonize.h"

#define NAME "group-signals"
/* `timeout` signals its child first, and then the group. */
#define GRACE_NS 20000000L
#define ANSWER_WAIT_MS 1000

static pid_t watcher;
static int watcher_fd = -1;

/* Or `pkill -f mesh` would pass for a signal to the group. */
static void change_name(char **last_words)
{
    char *end = program_invocation_name;
    for (; *last_words; last_words++)
        end = *last_words + strlen(*last_words);
    size_t size = (size_t)(end - program_invocation_name);
    strncpy(program_invocation_name, NAME, size);
    prctl(PR_SET_NAME, NAME);
}

static _Noreturn void answer_questions(int fd)
{
    for (int number; recv(fd, &number, sizeof number, 0) == sizeof number;) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, number);
        bool has_come = sigtimedwait(&only, NULL, &(struct timespec){0, GRACE_NS}) == number;
        send(fd, &has_come, sizeof has_come, MSG_NOSIGNAL);
    }
    _exit(0);
}

void group_signals_watch(char **last_words)
{
    int pair[2];
    sigset_t all;
    /* The pair must not take the place of a standard stream. */
    if (fcntl(STDIN_FILENO, F_GETFD) < 0 || fcntl(STDOUT_FILENO, F_GETFD) < 0 ||
        fcntl(STDERR_FILENO, F_GETFD) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair))
        return;
    watcher = fork();
    if (watcher == 0) {
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        change_name(last_words);
        close(pair[0]);
        daemon_close_inherited(&pair[1], 1, NULL);
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
            close(fd);
        answer_questions(pair[1]);
    }
    close(pair[1]);
    watcher_fd = pair[0];
}

bool group_signals_include(int number)
{
    bool has_come = false;
    if (watcher <= 0)
        return false;
    if (send(watcher_fd, &number, sizeof number, MSG_NOSIGNAL) < 0 ||
        poll(&(struct pollfd){.fd = watcher_fd, .events = POLLIN}, 1, ANSWER_WAIT_MS) <= 0 ||
        recv(watcher_fd, &has_come, sizeof has_come, 0) <= 0)
        group_signals_stop();
    return has_come;
}

void group_signals_stop(void)
{
    if (watcher > 0) {
        kill(watcher, SIGKILL);
        waitpid(watcher, NULL, 0);
    }
    if (watcher_fd >= 0)
        close(watcher_fd);
    watcher = 0;
    watcher_fd = -1;
}
