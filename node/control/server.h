/* The node's side of its Unix socket: takes connections and reads the request on each. */
#pragma once

#include "node/host/paths.h"
#include "node/io/channel.h"

struct control_server;

/* Lasts for the callback, but for `channel`, which the callee takes over. */
struct control_request {
    struct channel *channel;
    int socket_fd; /* the channel's */
    pid_t pid;
    uid_t uid;
    const wire_value *message;
};

typedef void control_handler(void *context, const struct control_request *request);

/* `paths` outlives the server, and the caller holds their lock. */
struct control_server *control_server_open(uv_loop_t *loop, const struct paths *paths,
                                           control_handler *handler, void *context,
                                           struct err *err);
/* Removes the socket. It may be called by the handler. */
void control_server_close(struct control_server *server);

/* Both answer and close the channel; control_reply frees `reply`. */
void control_reply(struct channel *channel, struct buf *reply);
void control_refuse(struct channel *channel, const char *reason);
