#include "node/io/proxy.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/mem.h"

#define PIECE (64 * KIB)

struct proxy_side {
    uv_poll_t poll;
    int fd;
    bool is_full;   /* it takes no more for now */
    bool has_ended; /* it will send no more */
};

struct proxy {
    struct proxy_side sides[2];
    int open_handles;
    void (*ended)(void *context);
    void *context;
};

static bool is_transient(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* Bytes stay in the source socket until the other has taken them, so a proxy holds no memory.
 * Returns whether both sockets are still good. */
static bool copy(struct proxy_side *from, struct proxy_side *to)
{
    uint8_t piece[PIECE];
    if (from->has_ended || to->is_full)
        return true;
    ssize_t got = recv(from->fd, piece, sizeof piece, MSG_PEEK);
    if (got < 0)
        return is_transient();
    from->has_ended = !got;
    if (!got)
        return !shutdown(to->fd, SHUT_WR);
    ssize_t sent = send(to->fd, piece, (size_t)got, MSG_NOSIGNAL);
    to->is_full = sent < got;
    return sent < 0 ? is_transient() : recv(from->fd, piece, (size_t)sent, 0) == sent;
}

static void on_poll(uv_poll_t *poll, int status, int events);

static void watch(struct proxy *proxy)
{
    for (int i = 0; i < 2; i++) {
        struct proxy_side *side = &proxy->sides[i];
        int events = (side->has_ended || proxy->sides[!i].is_full ? 0 : UV_READABLE) |
                     (side->is_full ? UV_WRITABLE : 0);
        uv_poll_start(&side->poll, events, on_poll);
    }
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct proxy *proxy = poll->data;
    bool is_second = poll == &proxy->sides[1].poll;
    struct proxy_side *side = &proxy->sides[is_second], *other = &proxy->sides[!is_second];
    bool was_full = side->is_full, other_was_full = other->is_full, is_good = status >= 0;
    if (is_good && events & UV_WRITABLE) {
        side->is_full = false;
        is_good = copy(other, side);
    }
    if (is_good && events & UV_READABLE)
        is_good = copy(side, other);
    if (!is_good || (side->has_ended && other->has_ended))
        proxy->ended(proxy->context);
    else if (side->is_full != was_full || other->is_full != other_was_full || side->has_ended ||
             other->has_ended)
        watch(proxy);
}

struct proxy *proxy_open(uv_loop_t *loop, int first_fd, int second_fd, void (*ended)(void *context),
                         void *context)
{
    struct proxy *proxy = mem_new(sizeof *proxy);
    *proxy = (struct proxy){
        .sides = {{.fd = first_fd}, {.fd = second_fd}}, .ended = ended, .context = context};
    for (; proxy->open_handles < 2; proxy->open_handles++) {
        struct proxy_side *side = &proxy->sides[proxy->open_handles];
        if (uv_poll_init(loop, &side->poll, side->fd)) {
            proxy_close(proxy);
            return NULL;
        }
        side->poll.data = proxy;
    }
    watch(proxy);
    return proxy;
}

static void on_closed(uv_handle_t *poll)
{
    struct proxy *proxy = poll->data;
    if (!--proxy->open_handles)
        free(proxy);
}

void proxy_close(struct proxy *proxy)
{
    if (!proxy)
        return;
    for (int i = 0; i < 2; i++) {
        if (i < proxy->open_handles)
            uv_close((uv_handle_t *)&proxy->sides[i].poll, on_closed);
        close(proxy->sides[i].fd);
    }
    if (!proxy->open_handles)
        free(proxy);
}
