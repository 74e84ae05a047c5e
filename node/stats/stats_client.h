/* Puts one question to every node, for `mesh stats` and `mesh top`. Connections are kept for a
 * few seconds, so that watching costs one handshake for each PC, and nothing once it ends. */
#pragma once

#include "node/control/status.h"
#include "node/stats/stats_server.h"

struct inquirer;

/* Both outlive it. */
struct inquirer *inquirer_open(uv_loop_t *loop, const struct channel_credentials *credentials,
                               struct informant *informant);
void inquirer_close(struct inquirer *inquirer);
/* Every few seconds. */
void inquirer_tick(struct inquirer *inquirer);
void inquirer_disconnect(struct inquirer *inquirer);

/* Takes over a channel whose request was CONTROL_STATS or CONTROL_TOP. It asks the report's nodes,
 * and replies once all have answered or the time is up; see replies.h. */
void inquirer_ask(struct inquirer *inquirer, struct channel *caller, const wire_value *request,
                  const struct report *nodes);
