/* A command's life at the origin, from the wrapper's message to its answer. */
#pragma once

#include "node/origin/state.h"

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message);
/* Takes it from the lenders, and queues it for a core at home. */
void request_send_home(struct request *request, const char *format, ...) PRINTF_LIKE(2, 3);
/* These three free the request. */
void request_run_at_home(struct request *request);
void request_finish(struct request *request, const char *node, struct span outcome);
void request_free(struct request *request);

/* The wrapper's root folder, or -1 with errno set. */
int request_open_root(const struct request *request);
