/* Puts one question to every node, for `mesh stats` and `mesh top`. Connections are kept for a
 * few seconds, so that watching costs one handshake for each PC, and nothing once it ends. */
#pragma once

#include "node/control/status.h"
#include "node/stats/stats_server.h"

struct stats_client;

/* Both outlive it. */
struct stats_client *stats_client_open(uv_loop_t *loop,
                                       const struct channel_credentials *credentials,
                                       struct stats_server *server);
void stats_client_close(struct stats_client *client);
/* Every few seconds. */
void stats_client_tick(struct stats_client *client);
void stats_client_disconnect(struct stats_client *client);

/* Takes over a channel whose request was CONTROL_STATS or CONTROL_TOP. It asks the report's nodes,
 * and replies once all have answered or the time is up; see replies.h. */
void stats_client_ask(struct stats_client *client, struct channel *caller,
                      const wire_value *request, const struct status_report *nodes);
