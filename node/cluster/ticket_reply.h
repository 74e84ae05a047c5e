/* What the system service hands to a user of its PC. */
#pragma once

#include "node/cluster/cluster.h"

/* Adds a ticket, where on this PC to reach the node, and the members. */
int cluster_write_ticket(const struct cluster *cluster, const char *name, uint32_t seconds,
                         struct wire_out *out, struct err *err);
