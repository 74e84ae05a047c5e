/* A command's life at the origin, from the wrapper's message to its answer. */
#pragma once

#include "node/origin/delivery.h"
#include "node/origin/state.h"

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message);
/* Takes it from the lenders, and queues it for a core at home. */
void request_send_home(struct request *request, struct reason reason);
/* The cache does not have it: it is to run. */
void request_proceed(struct request *request);
/* The wrapper has preprocessed it, and the cache is about to be searched by that. */
void request_note_preprocessed(struct request *request);
/* Lets whoever has preprocessed it go on to compile it. */
void request_resume(struct request *request);
/* Tells the wrapper to run it, for `request->reason`. Frees the request, unless the wrapper is to
 * report on the run. */
void request_run_at_home(struct request *request);

/* These free the request. */
void request_dismiss(struct request *request, struct reason reason);
void request_finish(struct request *request, const struct delivery *delivery);
void request_free(struct request *request);

/* The wrapper's root folder, or -1 with errno set. */
int request_open_root(const struct request *request);
