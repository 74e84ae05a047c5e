#include "node/io/fd_watch.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/mem.h"

#define REST_MS 100

struct watch {
    uv_poll_t poll;
    uv_timer_t rest;
    int fd, open_handles;
    void (*readable)(void *context, int fd);
    void *context;
};

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct watch *watch = poll->data;
    (void)events;
    if (status < 0) /* libuv stops watching at an error, which the next read clears */
        watch_rest(watch);
    watch->readable(watch->context, watch->fd);
}

static void on_rested(uv_timer_t *timer)
{
    struct watch *watch = timer->data;
    uv_poll_start(&watch->poll, UV_READABLE, on_poll);
}

struct watch *watch_start(uv_loop_t *loop, int fd, void (*readable)(void *context, int fd),
                          void *context)
{
    if (fd < 0)
        return NULL;
    struct watch *watch = mem_new(sizeof *watch);
    *watch = (struct watch){.fd = fd, .open_handles = 2, .readable = readable, .context = context};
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

int watch_fd(const struct watch *watch)
{
    return watch ? watch->fd : -1;
}

void watch_rest(struct watch *watch)
{
    uv_poll_stop(&watch->poll);
    uv_timer_start(&watch->rest, on_rested, REST_MS, 0);
}

static void on_closed(uv_handle_t *handle)
{
    struct watch *watch = handle->data;
    if (!--watch->open_handles)
        free(watch);
}

void watch_stop(struct watch **watch)
{
    if (!*watch)
        return;
    uv_close((uv_handle_t *)&(*watch)->poll, on_closed);
    uv_close((uv_handle_t *)&(*watch)->rest, on_closed);
    close((*watch)->fd);
    *watch = NULL;
}
