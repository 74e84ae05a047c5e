/* The lender's conversation with one origin. */
#pragma once

#include "node/lender/state.h"

void borrower_accept(struct lending *lending, int socket_fd);
/* Ends its tasks and sandboxes, and frees it. */
void borrower_close(struct borrower *borrower);
/* Keeps its leases alive, or closes it if it has fallen silent. */
void borrower_tick(struct borrower *borrower);
