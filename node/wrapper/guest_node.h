/* Starting a node for a user who has none, on a PC that the system service lends. */
#pragma once

#include "node/control/status.h"

/* As control_connect and status_fetch. If no node is running and there is a service, they first
 * start one, or wait for the wrapper that is doing so. `err` is not NULL. */
int guest_node_connect_or_start(struct err *err);
int guest_node_fetch_status(struct status_report *report, struct err *err);
