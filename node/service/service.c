#include "node/service/service.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "node/cluster/cluster.h"
#include "node/control/socket.h"
#include "node/host/peer_cred.h"
#include "node/io/fd_watch.h"
#include "node/io/send.h"
#include "node/proto/control.h"

#define REQUEST_LIMIT (4 * KIB)
/* Past either bound the oldest connection makes way, so nobody can lock others out. */
#define MOST_CLIENTS_PER_USER 64
#define MOST_CLIENTS 512
/* Well below the bounds: a burst's requests are read before it can push them out. */
#define ACCEPTS_PER_TURN 8

/* A connection whose request has yet to arrive, or that of a guest's node. */
struct service_client {
    TAILQ_ENTRY(service_client) link;
    struct service *service;
    struct channel *channel;
    int fd;
    struct ucred peer;
    bool has_ticket;
};

struct service {
    uv_loop_t *loop;
    struct fd_watch *listener;
    struct cluster *cluster;
    control_handler *handler;
    void *context;
    char *group; /* or NULL */
    bool is_off;
    TAILQ_HEAD(, service_client) clients; /* the oldest first */
};

/* Returns its channel. */
static struct channel *release(struct service_client *client)
{
    struct channel *channel = client->channel;
    channel_listen(channel, NULL, NULL);
    TAILQ_REMOVE(&client->service->clients, client, link);
    free(client);
    return channel;
}

int service_check_rules(const struct service *service, int socket_fd, const struct ucred *peer,
                        struct err *err)
{
    if (service->is_off)
        return err_set(err, "the administrator has switched mesh off on this PC");
    return service->group ? peer_cred_check_group(socket_fd, peer, service->group, err) : 0;
}

static void answer_ticket(struct service_client *client)
{
    char name[LIMIT_NAME];
    struct buf reply = {0};
    struct err err;
    struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
    peer_cred_user_name(client->peer.uid, name);
    if (service_check_rules(client->service, client->fd, &client->peer, &err) ||
        cluster_write_ticket(client->service->cluster, name, SERVICE_TICKET_SECONDS, &out, &err)) {
        control_refuse(release(client), err.text);
        buf_free(&reply);
        return;
    }
    client->has_ticket = true;
    send_and_free(client->channel, &reply);
}

static const char *refusal_of(const wire_value *message, uid_t uid)
{
    uint64_t type = wire_type(message);
    if (WIRE_READ(control_request_header, message).v != CONTROL_VERSION && type != CONTROL_DOWN)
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
    struct service_client *client = context;
    struct service *service = client->service;
    const char *refusal = refusal_of(message, client->peer.uid);
    if (client->has_ticket) {
        channel_close(release(client));
    } else if (refusal) {
        control_refuse(release(client), refusal);
    } else if (wire_type(message) == CONTROL_TICKET) {
        answer_ticket(client);
    } else {
        struct control_request request = {.socket_fd = client->fd,
                                          .pid = client->peer.pid,
                                          .uid = client->peer.uid,
                                          .message = message};
        request.channel = release(client);
        service->handler(service->context, &request);
    }
}

static void on_client_closed(void *context, const char *why)
{
    (void)why;
    release(context);
}

static void make_way_for(struct service *service, uid_t uid)
{
    struct service_client *client, *oldest_own = NULL;
    size_t all = 0, own = 0;
    for (client = TAILQ_FIRST(&service->clients); client; client = TAILQ_NEXT(client, link)) {
        all++;
        if (client->peer.uid == uid && own++ == 0)
            oldest_own = client;
    }
    if (own >= MOST_CLIENTS_PER_USER)
        channel_close(release(oldest_own));
    else if (all >= MOST_CLIENTS)
        channel_close(release(TAILQ_FIRST(&service->clients)));
}

static void admit(struct service *service, int fd)
{
    static const struct channel_callbacks callbacks = {.received = on_request,
                                                       .closed = on_client_closed};
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer})) {
        close(fd);
        return;
    }
    make_way_for(service, peer.uid);
    struct service_client *client = mem_new(sizeof *client);
    *client = (struct service_client){.service = service, .fd = fd, .peer = peer};
    client->channel = channel_adopt(service->loop, fd, REQUEST_LIMIT);
    TAILQ_INSERT_TAIL(&service->clients, client, link);
    channel_listen(client->channel, &callbacks, client);
}

static void on_connections(void *context, int listener_fd)
{
    struct service *service = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(service, fd);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != EINTR && errno != ECONNABORTED) {
            /* Out of descriptors, the socket stays readable, and watching it would spin. */
            fd_watch_rest(service->listener);
            return;
        }
    }
}

struct service *service_open(uv_loop_t *loop, struct cluster *cluster, control_handler *handler,
                             void *context, struct err *err)
{
    int fd = control_service_listen(err);
    if (fd < 0)
        return NULL;
    struct service *service = mem_new(sizeof *service);
    *service =
        (struct service){.loop = loop, .cluster = cluster, .handler = handler, .context = context};
    TAILQ_INIT(&service->clients);
    service->listener = fd_watch_start(loop, fd, on_connections, service);
    if (service->listener)
        return service;
    err_set(err, "cannot watch the service's socket");
    free(service);
    return NULL;
}

static void disconnect_clients(struct service *service, bool only_guests)
{
    for (struct service_client *client = TAILQ_FIRST(&service->clients), *next; client;
         client = next) {
        next = TAILQ_NEXT(client, link);
        if (client->has_ticket || !only_guests)
            channel_close(release(client));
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
    disconnect_clients(service, true); /* they ask again */
}

void service_close(struct service *service)
{
    unlink(control_service_path());
    disconnect_clients(service, false);
    fd_watch_stop(&service->listener);
    free(service->group);
    free(service);
}
