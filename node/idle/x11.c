/* X11: one alarm on the server's idle time, turned round each time it fires. xcb can only connect
 * by blocking, so a short-lived thread does that. All else happens on the loop, at its priority. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/str.h"
#include "node/idle/source.h"
#include "node/idle/xsync.h"

#define MOST_RETRY_MS 300000

struct x11 {
    struct idle_source source;
    unsigned display;
    struct xsync *xsync;
    int attempt_fd;  /* where the thread sends its connection; -1 if there is no thread */
    uv_poll_t *poll; /* on one or the other */
    int64_t socket_made_ns;
    uint64_t retry_at_ms, retry_ms;
};

struct x11_attempt {
    char display[32];
    int fd;
};

static void *run_attempt(void *argument)
{
    struct x11_attempt *attempt = argument;
    void *xsync = xsync_connect(attempt->display);
    if (send(attempt->fd, &xsync, sizeof xsync, MSG_NOSIGNAL) < 0)
        xsync_close(xsync);
    close(attempt->fd);
    free(attempt);
    return NULL;
}

/* Returns the connection if the thread has made one; if it does so later, it closes it. */
static struct xsync *end_attempt(struct x11 *x11)
{
    void *xsync = NULL;
    source_close_handle(x11->poll);
    x11->poll = NULL;
    shutdown(x11->attempt_fd, SHUT_RD);
    if (recv(x11->attempt_fd, &xsync, sizeof xsync, MSG_DONTWAIT) != sizeof xsync)
        xsync = NULL;
    close(x11->attempt_fd);
    x11->attempt_fd = -1;
    return xsync;
}

static void disconnect(struct x11 *x11)
{
    source_close_handle(x11->poll);
    xsync_close(x11->xsync);
    x11->poll = NULL;
    x11->xsync = NULL;
}

static void read_idle_times(struct x11 *x11)
{
    uint64_t idle_ms, idle_after_ms = x11->source.context->idle_after_ms;
    int result;
    while ((result = xsync_read(x11->xsync, &idle_ms)) > 0) {
        bool is_present = idle_ms < idle_after_ms;
        xsync_set_alarm(x11->xsync, is_present, idle_after_ms);
        source_report(&x11->source, is_present ? ACTIVITY_PRESENT : ACTIVITY_AWAY);
    }
    if (result < 0) {
        disconnect(x11);
        source_report(&x11->source, ACTIVITY_UNKNOWN);
    }
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    read_idle_times(poll->data);
}

static bool ask(struct x11 *x11)
{
    bool has_asked = xsync_ask(x11->xsync);
    read_idle_times(x11); /* xcb reads while it writes */
    return has_asked;
}

static void on_attempt_done(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct x11 *x11 = poll->data;
    if (!(x11->xsync = end_attempt(x11)))
        return;
    x11->retry_at_ms = x11->retry_ms = 0;
    if ((x11->poll = source_poll(poll->loop, xsync_fd(x11->xsync), on_readable, x11)))
        ask(x11);
    else
        disconnect(x11);
}

static bool start_thread(struct x11_attempt *attempt)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, run_attempt, attempt) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (has_started)
        pthread_detach(thread);
    return has_started;
}

static void start_attempt(struct x11 *x11)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    struct x11_attempt *attempt = mem_new(sizeof *attempt);
    /* Without the prefix xcb falls back to TCP. */
    text_format(attempt->display, sizeof attempt->display, "unix/:%u", x11->display);
    attempt->fd = ends[1];
    x11->attempt_fd = ends[0];
    x11->poll = source_poll(x11->source.context->loop, ends[0], on_attempt_done, x11);
    if (!x11->poll || !start_thread(attempt)) {
        end_attempt(x11);
        close(ends[1]);
        free(attempt);
    }
}

/* xcb prints each refusal, so one server is asked ever less often, but a new one at once. */
static bool is_time_to_retry(struct x11 *x11)
{
    char path[64];
    struct stat status;
    text_format(path, sizeof path, "/tmp/.X11-unix/X%u", x11->display);
    int64_t made_ns = stat(path, &status) == 0 ? clock_nanoseconds(status.st_ctim) : 0;
    uint64_t now_ms = uv_now(x11->source.context->loop);
    if (made_ns != x11->socket_made_ns)
        x11->retry_ms = 0;
    else if (now_ms < x11->retry_at_ms)
        return false;
    x11->socket_made_ns = made_ns;
    x11->retry_ms = MIN_OF(2 * x11->retry_ms + SOURCE_TICK_MS / 2, MOST_RETRY_MS);
    x11->retry_at_ms = now_ms + x11->retry_ms;
    return true;
}

static void x11_tick(struct idle_source *source)
{
    struct x11 *x11 = (struct x11 *)source;
    if (x11->xsync) {
        read_idle_times(x11);
        if (x11->xsync && !ask(x11))
            source_report(source, ACTIVITY_UNKNOWN);
    } else if (x11->attempt_fd < 0 && is_time_to_retry(x11)) {
        start_attempt(x11);
    }
}

static void x11_idle_time_changed(struct idle_source *source)
{
    struct x11 *x11 = (struct x11 *)source;
    if (x11->xsync)
        ask(x11);
}

/* A display with a host name, as `ssh -X` sets, is some other PC's. Beside Wayland it is Xwayland,
 * which a connection would start for nothing. */
static struct idle_source *x11_open(struct source_context *context)
{
    const char *display = getenv("DISPLAY"), *wayland = getenv("WAYLAND_DISPLAY");
    if (!display || (wayland && *wayland))
        return NULL;
    if (!text_starts_with(display, ":") && !text_starts_with(display, "unix:") &&
        !text_starts_with(display, "unix/:"))
        return NULL;
    if (!xsync_load())
        return NULL;
    struct x11 *x11 = source_new_for_session(context, sizeof *x11);
    x11->display = (unsigned)strtoul(strchr(display, ':') + 1, NULL, 10);
    x11->attempt_fd = -1;
    return &x11->source;
}

static void x11_close(struct idle_source *source)
{
    struct x11 *x11 = (struct x11 *)source;
    if (x11->attempt_fd >= 0)
        x11->xsync = end_attempt(x11);
    disconnect(x11);
    free(x11);
}

const struct source_kind source_x11 = {"x11", x11_open, x11_tick, x11_idle_time_changed, x11_close};
