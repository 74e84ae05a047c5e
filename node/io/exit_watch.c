#include "node/io/exit_watch.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mem.h"
#include "node/io/fd_watch.h"

struct exit_watch {
    struct fd_watch *pidfd;
    pid_t child; /* to be reaped, or 0 */
    void (*ended)(void *context);
    void *context;
};

void exit_watch_cancel(struct exit_watch *watch)
{
    fd_watch_stop(&watch->pidfd);
    free(watch);
}

static void on_exit_seen(void *context, int fd)
{
    (void)fd;
    struct exit_watch watch = *(struct exit_watch *)context;
    exit_watch_cancel(context);
    if (watch.child)
        waitpid(watch.child, NULL, WNOHANG);
    else
        watch.ended(watch.context);
}

struct exit_watch *exit_watch_start(uv_loop_t *loop, pid_t pid, void (*ended)(void *context),
                                    void *context)
{
    struct exit_watch *watch = mem_new(sizeof *watch);
    *watch = (struct exit_watch){.ended = ended, .context = context};
    watch->pidfd = fd_watch_start(loop, (int)syscall(SYS_pidfd_open, pid, 0), on_exit_seen, watch);
    if (watch->pidfd)
        return watch;
    free(watch);
    return NULL;
}

void exit_watch_kill(uv_loop_t *loop, pid_t child)
{
    kill(child, SIGKILL);
    struct exit_watch *watch = exit_watch_start(loop, child, NULL, NULL);
    if (watch)
        watch->child = child;
    else
        waitpid(child, NULL, 0);
}
