/* Starting a node for a user who has none, on a PC that the system service lends. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/* Whether there is a service's socket. One system call. */
bool guest_node_is_possible(void);
/* As control_connect, once this wrapper or another has started the node. */
int guest_node_connect(struct err *err);
