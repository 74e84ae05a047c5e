/* A command's life at the origin, from the wrapper's message to its answer. */
#pragma once

#include "node/origin/state.h"

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message);
/* Takes it from the lenders, and queues it for a core at home. */
void request_send_home(struct request *request, const char *format, ...) PRINTF_LIKE(2, 3);
/* The cache does not have it: it is to run. */
void request_proceed(struct request *request);
/* The same after a loose search, to whoever has preprocessed it. */
void request_resume(struct request *request);
/* Frees the request, unless the wrapper is to tell the cache what the command did. */
void request_run_at_home(struct request *request);
/* These four free the request. */
void request_dismiss(struct request *request, const char *reason);
void request_finish(struct request *request, const char *node, struct span outcome);
void request_finish_from_cache(struct request *request, const char *node, struct span outcome);
void request_free(struct request *request);

/* The wrapper's root folder, or -1 with errno set. */
int request_open_root(const struct request *request);
