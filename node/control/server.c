#include "node/control/server.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/log.h"
#include "base/path.h"
#include "node/control/socket.h"
#include "node/io/fd_watch.h"
#include "node/proto/control.h"

/* A burst of wrappers must not keep the loop from its peers. */
#define ACCEPTS_PER_TURN 64

/* A connection whose request has yet to arrive. */
struct control_conn {
    LIST_ENTRY(control_conn) link;
    struct control_server *server;
    struct control_request request;
};

struct control_server {
    uv_loop_t *loop;
    struct fd_watch *listener;
    bool is_starved;
    const struct paths *paths;
    control_handler *handler;
    void *context;
    LIST_HEAD(, control_conn) conns;
};

void control_reply(struct channel *channel, struct buf *reply)
{
    channel_send(channel, buf_span(reply));
    channel_close(channel);
    buf_free(reply);
}

void control_refuse(struct channel *channel, const char *reason)
{
    struct buf reply = {0};
    WIRE_BEGIN(&reply, control_error, .reason = span_of_text(reason));
    control_reply(channel, &reply);
}

static void forget(void *context, const char *why)
{
    (void)why;
    struct control_conn *conn = context;
    LIST_REMOVE(conn, link);
    free(conn);
}

static void on_request(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct control_conn *conn = context;
    struct control_server *server = conn->server;
    struct control_request request = conn->request;
    request.message = message;
    channel_listen(request.channel, NULL, NULL);
    forget(conn, NULL);

    /* Any release may stop the node: that is how it is replaced after an upgrade. */
    uint64_t version = WIRE_READ(control_request_header, message).v;
    if (version == CONTROL_VERSION || wire_type(message) == CONTROL_DOWN) {
        server->handler(server->context, &request);
        return;
    }
    char reason[LIMIT_REASON];
    text_format(reason, sizeof reason,
                "the running node speaks control version %d and this program version %" PRIu64
                ": run `mesh down`, then `mesh up`",
                CONTROL_VERSION, version);
    control_refuse(request.channel, reason);
}

static void admit(struct control_server *server, int fd)
{
    static const struct channel_callbacks callbacks = {.received = on_request, .closed = forget};
    struct err err;
    pid_t pid;
    if (control_socket_peer(fd, &pid, &err)) {
        log_info("refused a connection: %s", err.text);
        close(fd);
        return;
    }
    struct control_conn *conn = mem_new(sizeof *conn);
    conn->server = server;
    conn->request = (struct control_request){
        .channel = channel_adopt(server->loop, fd, LIMIT_FRAME),
        .socket_fd = fd,
        .pid = pid,
        .uid = geteuid(),
    };
    LIST_INSERT_HEAD(&server->conns, conn, link);
    channel_listen(conn->request.channel, &callbacks, conn);
}

static void on_connections(void *context, int listener_fd)
{
    struct control_server *server = context;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(server, fd);
        } else if (errno == EAGAIN) {
            server->is_starved = false;
            return;
        } else if (errno != EINTR && errno != ECONNABORTED) {
            /* Out of descriptors, the socket stays readable, and watching it would spin. */
            if (!server->is_starved)
                log_info("cannot take more wrappers for now: %s", strerror(errno));
            server->is_starved = true;
            fd_watch_rest(server->listener);
            return;
        }
    }
}

struct control_server *control_server_open(uv_loop_t *loop, const struct paths *paths,
                                           control_handler *handler, void *context, struct err *err)
{
    int fd = control_socket_listen(paths, err);
    if (fd < 0)
        return NULL;
    struct control_server *server = mem_new(sizeof *server);
    *server = (struct control_server){
        .loop = loop, .paths = paths, .handler = handler, .context = context};
    server->listener = fd_watch_start(loop, fd, on_connections, server);
    if (server->listener)
        return server;
    err_set(err, "cannot watch the node's socket");
    free(server);
    return NULL;
}

void control_server_close(struct control_server *server)
{
    char *path = path_join(server->paths->local, server->paths->socket_name);
    unlink(path);
    free(path);
    for (struct control_conn *conn = LIST_FIRST(&server->conns), *next; conn; conn = next) {
        next = LIST_NEXT(conn, link);
        channel_close(conn->request.channel);
        free(conn);
    }
    fd_watch_stop(&server->listener);
    free(server);
}
