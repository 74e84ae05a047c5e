/* The lender's conversation with one origin. */
#pragma once

#include "node/lender/state.h"

void origin_conn_accept(struct lender *lender, int socket_fd);
/* Ends its tasks and sandboxes, and frees it. */
void origin_conn_close(struct origin_conn *conn);
/* Keeps its leases alive, or closes it if it has fallen silent. */
void origin_conn_tick(struct origin_conn *conn);
