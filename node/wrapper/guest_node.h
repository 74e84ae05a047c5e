/* Starting a guest node: for a user who has none on a PC that the system service lends, and in a
 * container, whose files the node outside must not read. */
#pragma once

#include "node/control/status.h"

/* As control_connect and status_fetch. If no node is running and there is a service or a node
 * outside, they first start one, or wait for the wrapper that is doing so. `err` is not NULL. */
int guest_node_connect_or_start(struct err *err);
int guest_node_fetch_status(struct status_report *report, struct err *err);
/* The first, for tasks: if the user's node turns out to be outside this process's container, it
 * calls paths_enter_container. */
int guest_node_connect_for_tasks(bool is_generic, struct err *err);
/* The same with no connection. It starts a node only in a container. */
void guest_node_prepare(bool is_generic);
/* Stops a container's node unless another command uses it, and waits until it is gone. */
void guest_node_release(void);
