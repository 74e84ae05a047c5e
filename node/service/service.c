#include "node/service/service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "node/cluster/ticket_reply.h"
#include "node/control/socket.h"
#include "node/host/peer_cred.h"
#include "node/io/send.h"
#include "node/proto/control.h"

#define TICKET_SECONDS 3600
#define REQUEST_LIMIT (4 * KIB)
/* Past either bound the oldest connection makes way, so nobody can lock others out. */
#define MOST_CALLERS_PER_USER 64
#define MOST_CALLERS 512
/* Well below the bounds: a burst's requests are read before it can push them out. */
#define ACCEPTS_PER_TURN 8
#define ACCEPT_PAUSE_MS 100

/* A connection whose request has yet to arrive, or that of a guest's node. */
struct caller {
    TAILQ_ENTRY(caller) link;
    struct service *service;
    struct channel *channel;
    int fd;
    struct ucred peer;
    bool has_ticket;
};

struct service {
    uv_poll_t poll;
    uv_timer_t pause;
    int fd, open_handles;
    struct cluster *cluster;
    control_handler *handler;
    void *context;
    char *group; /* or NULL */
    bool is_off;
    TAILQ_HEAD(, caller) callers; /* the oldest first */
};

/* Returns its channel. */
static struct channel *release(struct caller *caller)
{
    struct channel *channel = caller->channel;
    channel_listen(channel, NULL, NULL);
    TAILQ_REMOVE(&caller->service->callers, caller, link);
    free(caller);
    return channel;
}

static int check_rules(const struct caller *caller, struct err *err)
{
    const struct service *service = caller->service;
    if (service->is_off)
        return err_set(err, "the administrator has switched mesh off on this PC");
    return service->group ? peer_cred_check_group(caller->fd, &caller->peer, service->group, err)
                          : 0;
}

static void answer_ticket(struct caller *caller)
{
    char name[LIMIT_NAME];
    struct buf reply = {0};
    struct err err;
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    peer_cred_user_name(caller->peer.uid, name);
    if (check_rules(caller, &err) ||
        cluster_write_ticket(caller->service->cluster, name, TICKET_SECONDS, &out, &err)) {
        control_refuse(release(caller), err.text);
        buf_free(&reply);
        return;
    }
    caller->has_ticket = true;
    send_and_free(caller->channel, &reply);
}

static const char *refusal_of(const wire_value *message, uid_t uid)
{
    uint64_t type = wire_type(message);
    if (wire_uint(message, "v") != CONTROL_VERSION && type != CONTROL_DOWN)
        return "the system service runs another release of mesh: `systemctl restart mesh`";
    switch (type) {
    case CONTROL_RUN:
        return "the system service runs nobody's commands: each user's own node does";
    case CONTROL_TICKET:
    case CONTROL_STATUS:
    case CONTROL_PAUSE:
    case CONTROL_RESUME:
    case CONTROL_POLICY:
    case CONTROL_ACTIVITY:
    case CONTROL_STATS:
    case CONTROL_TOP:
    case CONTROL_HISTORY:
        return NULL;
    default:
        return uid == 0 ? NULL : "only root may ask this of the system service";
    }
}

static void on_request(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct caller *caller = context;
    struct service *service = caller->service;
    const char *refusal = refusal_of(message, caller->peer.uid);
    if (caller->has_ticket) {
        channel_close(release(caller));
    } else if (refusal) {
        control_refuse(release(caller), refusal);
    } else if (wire_type(message) == CONTROL_TICKET) {
        answer_ticket(caller);
    } else {
        struct control_request request = {.socket_fd = caller->fd,
                                          .pid = caller->peer.pid,
                                          .uid = caller->peer.uid,
                                          .message = message};
        request.channel = release(caller);
        service->handler(service->context, &request);
    }
}

static void on_caller_closed(void *context, const char *why)
{
    (void)why;
    release(context);
}

static void make_way_for(struct service *service, uid_t uid)
{
    struct caller *caller, *oldest_own = NULL;
    size_t all = 0, own = 0;
    for (caller = TAILQ_FIRST(&service->callers); caller; caller = TAILQ_NEXT(caller, link)) {
        all++;
        if (caller->peer.uid == uid && own++ == 0)
            oldest_own = caller;
    }
    if (own >= MOST_CALLERS_PER_USER)
        channel_close(release(oldest_own));
    else if (all >= MOST_CALLERS)
        channel_close(release(TAILQ_FIRST(&service->callers)));
}

static void admit(struct service *service, int fd)
{
    static const struct channel_callbacks callbacks = {.received = on_request,
                                                       .closed = on_caller_closed};
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer})) {
        close(fd);
        return;
    }
    make_way_for(service, peer.uid);
    struct caller *caller = mem_new(sizeof *caller);
    *caller = (struct caller){.service = service, .fd = fd, .peer = peer};
    caller->channel = channel_adopt(service->poll.loop, fd, REQUEST_LIMIT);
    TAILQ_INSERT_TAIL(&service->callers, caller, link);
    channel_listen(caller->channel, &callbacks, caller);
}

static void on_pause_over(uv_timer_t *pause);

static void on_connections(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct service *service = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(service->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(service, fd);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != EINTR && errno != ECONNABORTED) {
            /* Out of descriptors, the socket stays readable, and watching it would spin. */
            uv_poll_stop(poll);
            uv_timer_start(&service->pause, on_pause_over, ACCEPT_PAUSE_MS, 0);
            return;
        }
    }
}

static void on_pause_over(uv_timer_t *pause)
{
    struct service *service = pause->data;
    uv_poll_start(&service->poll, UV_READABLE, on_connections);
}

struct service *service_open(uv_loop_t *loop, struct cluster *cluster, control_handler *handler,
                             void *context, struct err *err)
{
    int fd = control_service_listen(err);
    if (fd < 0)
        return NULL;
    struct service *service = mem_new(sizeof *service);
    *service = (struct service){
        .fd = fd, .open_handles = 2, .cluster = cluster, .handler = handler, .context = context};
    TAILQ_INIT(&service->callers);
    int code = uv_poll_init(loop, &service->poll, fd);
    if (code) {
        err_set(err, "cannot watch the service's socket: %s", uv_strerror(code));
        close(fd);
        free(service);
        return NULL;
    }
    uv_timer_init(loop, &service->pause);
    service->poll.data = service->pause.data = service;
    uv_poll_start(&service->poll, UV_READABLE, on_connections);
    return service;
}

static void dismiss(struct service *service, bool only_guests)
{
    for (struct caller *caller = TAILQ_FIRST(&service->callers), *next; caller; caller = next) {
        next = TAILQ_NEXT(caller, link);
        if (caller->has_ticket || !only_guests)
            channel_close(release(caller));
    }
}

void service_set_rules(struct service *service, const char *group, bool is_off)
{
    if (is_off == service->is_off &&
        !strcmp(group ? group : "", service->group ? service->group : ""))
        return;
    free(service->group);
    service->group = group && group[0] ? mem_copy_text(group) : NULL;
    service->is_off = is_off;
    dismiss(service, true); /* they ask again */
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct service *service = handle->data;
    if (--service->open_handles)
        return;
    free(service->group);
    free(service);
}

void service_close(struct service *service)
{
    unlink(control_service_path());
    dismiss(service, false);
    uv_close((uv_handle_t *)&service->pause, on_handle_closed);
    uv_close((uv_handle_t *)&service->poll, on_handle_closed);
    close(service->fd);
}
