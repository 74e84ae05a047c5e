#include "node/io/exit_watch.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/mem.h"

struct exit_watch {
    uv_poll_t poll;
    int fd;
    pid_t child; /* to be reaped, or 0 */
    void (*ended)(void *context);
    void *context;
};

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void exit_watch_cancel(struct exit_watch *watch)
{
    uv_close((uv_handle_t *)&watch->poll, on_closed);
    close(watch->fd);
}

static void on_exit_seen(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct exit_watch *watch = poll->data;
    exit_watch_cancel(watch);
    if (watch->child)
        waitpid(watch->child, NULL, WNOHANG);
    else
        watch->ended(watch->context);
}

struct exit_watch *exit_watch_start(uv_loop_t *loop, pid_t pid, void (*ended)(void *context),
                                    void *context)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd < 0)
        return NULL;
    struct exit_watch *watch = mem_new(sizeof *watch);
    *watch = (struct exit_watch){.fd = fd, .ended = ended, .context = context};
    if (uv_poll_init(loop, &watch->poll, fd)) {
        close(fd);
        free(watch);
        return NULL;
    }
    watch->poll.data = watch;
    uv_poll_start(&watch->poll, UV_READABLE, on_exit_seen);
    return watch;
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
