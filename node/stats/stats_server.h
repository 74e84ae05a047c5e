/* Answers questions about this node. Members and guests are told the same, and never the name of
 * a file or a user. */
#pragma once

#include "base/node_status.h"
#include "node/io/channel.h"
#include "node/stats/history.h"

struct stats_server;

/* All outlive the server. */
struct stats_server_sources {
    struct history *history;
    void (*read_status)(void *context, struct node_status *out);
    /* Both add stats_lanes to an array. `asker` is NULL for this node's own user. */
    void (*write_lanes)(void *context, const struct node_id *asker, struct wire_out *lanes);
    void (*write_leases)(void *context, struct wire_out leases);
    void *context;
};

struct stats_server *stats_server_open(uv_loop_t *loop, const struct stats_server_sources *sources);
void stats_server_close(struct stats_server *server);
/* Every few seconds. */
void stats_server_tick(struct stats_server *server);
void stats_server_disconnect(struct stats_server *server);

/* The listener's service for the two questions. */
void stats_server_serve(void *server, struct channel *channel, const wire_value *message);
/* The answer for this node's own user, which names that user's files. False if the system service
 * answers in its place. */
bool stats_server_answer_own(struct stats_server *server, const wire_value *question,
                             struct buf *out);
