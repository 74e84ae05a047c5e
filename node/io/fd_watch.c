#include "node/io/fd_watch.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/mem.h"

#define REST_MS 100

struct fd_watch {
    uv_poll_t poll;
    uv_timer_t rest;
    int fd, open_handles;
    void (*readable)(void *context, int fd);
    void *context;
};

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct fd_watch *watch = poll->data;
    (void)events;
    if (status < 0) /* libuv stops watching at an error, which the next read clears */
        fd_watch_rest(watch);
    watch->readable(watch->context, watch->fd);
}

static void on_rested(uv_timer_t *timer)
{
    struct fd_watch *watch = timer->data;
    uv_poll_start(&watch->poll, UV_READABLE, on_poll);
}

struct fd_watch *fd_watch_start(uv_loop_t *loop, int fd, void (*readable)(void *context, int fd),
                                void *context)
{
    if (fd < 0)
        return NULL;
    struct fd_watch *watch = mem_new(sizeof *watch);
    *watch =
        (struct fd_watch){.fd = fd, .open_handles = 2, .readable = readable, .context = context};
    if (uv_poll_init(loop, &watch->poll, fd)) {
        close(fd);
        free(watch);
        return NULL;
    }
    uv_timer_init(loop, &watch->rest);
    watch->poll.data = watch->rest.data = watch;
    uv_poll_start(&watch->poll, UV_READABLE, on_poll);
    return watch;
}

int fd_watch_fd(const struct fd_watch *watch)
{
    return watch ? watch->fd : -1;
}

void fd_watch_rest(struct fd_watch *watch)
{
    uv_poll_stop(&watch->poll);
    uv_timer_start(&watch->rest, on_rested, REST_MS, 0);
}

static void on_closed(uv_handle_t *handle)
{
    struct fd_watch *watch = handle->data;
    if (!--watch->open_handles)
        free(watch);
}

void fd_watch_stop(struct fd_watch **watch)
{
    if (!*watch)
        return;
    uv_close((uv_handle_t *)&(*watch)->poll, on_closed);
    uv_close((uv_handle_t *)&(*watch)->rest, on_closed);
    close((*watch)->fd);
    *watch = NULL;
}
