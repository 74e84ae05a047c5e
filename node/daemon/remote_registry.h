/* The origin's list of remote nodes. They are members for its own work only: gossip never hears of
 * them, and each has a key of its own in place of the mesh's. */
#pragma once

#include "node/control/server.h"
#include "node/control/status.h"
#include "node/daemon/work.h"

struct remote_registry;

/* `work` and `interface`, which may be NULL, outlive the registry. */
struct remote_registry *remote_registry_open(uv_loop_t *loop, struct work *work,
                                             const char *interface);
/* Lets every remote node go. The memory is freed as the loop runs on. */
void remote_registry_close(struct remote_registry *registry);

/* Takes CONTROL_EXPLORE, CONTROL_EXPLORED and CONTROL_RELEASE. */
void remote_registry_answer(struct remote_registry *registry,
                            const struct control_request *request);
/* Adds the remote nodes to the report's peers. */
void remote_registry_fill_report(const struct remote_registry *registry,
                                 struct status_report *report);
