/* What the system service hands to a user of its PC. */
#pragma once

#include "node/cluster/cluster.h"

/* Adds a ticket, where on this PC to reach the node, and the members. */
int room_write_pass(const struct room *room, const char *name, uint32_t seconds,
                    struct wire_out *out, struct err *err);
