/* A command's life at the origin, from the wrapper's message to its answer. */
#pragma once

#include "node/origin/delivery.h"
#include "node/origin/verify.h"

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message);
/* A speculative request, which takes the task. It is planned, and no more. */
struct request *request_plan_ahead(struct origin *origin, struct prediction *prediction,
                                   struct task task, bool is_reproducible);
/* A speculative request for the same command, which takes the task and the plan. It is held. */
struct request *request_repeat(struct request *request, struct spot_check *check);
/* For one that may travel: it is looked up in the cache, and run if need be. */
void request_look_up(struct request *request);
/* A speculative request has its result, or is to run later. */
void request_hold(struct request *request);
/* A speculative request takes over the wrapper of a real one, which is freed. */
void request_adopt(struct request *request, struct request *real);
/* It has a result that passed every check. That is held, verified at home, or delivered. */
void request_finish(struct request *request, const struct candidate_result *result,
                    struct delivery delivery);
/* Takes it from the lenders, and queues it for a core at home. A speculative one is given up. */
void request_fall_back(struct request *request, struct reason reason);
/* The cache does not have it: it is to run. */
void request_dispatch(struct request *request);
/* The wrapper has preprocessed it, and the cache is about to be searched by that. */
void request_note_preprocessed(struct request *request);
/* Lets whoever has preprocessed it go on to compile it. */
void request_resume(struct request *request);
/* Tells the wrapper to run it, for `request->reason`. Frees the request, unless the wrapper is to
 * report on the run. */
void request_run_locally(struct request *request);

/* These free the request. */
void request_dismiss(struct request *request, struct reason reason);
void request_free(struct request *request);

/* The wrapper's root directory, or -1 with errno set. */
int request_open_root(const struct request *request);
