/* A command's life at the origin, from the wrapper's message to its answer. request_state.h has the
 * states. Nothing here frees a request: one that is done lasts until origin_advance. */
#pragma once

#include "node/origin/state.h"

void request_open(struct origin *origin, struct channel *wrapper, pid_t pid,
                  const wire_value *message);
/* A speculative request, which takes the task. It is planned, and no more. */
struct request *request_plan_ahead(struct origin *origin, struct prediction *prediction,
                                   struct task task, bool is_reproducible);
/* A speculative request for the same command, which takes the task and the plan. It is held. */
struct request *request_repeat(struct request *request, struct spot_check *check);
/* A speculative request takes over the wrapper of a real one, which is then done. */
void request_adopt(struct request *request, struct request *real);
/* Only for a state that needs no other step than its entry. */
void request_set_state(struct request *request, enum request_state state);

/* For one that may run remotely: it is looked up in the cache, and run if need be. */
void request_look_up(struct request *request);
/* The cache does not have it: it is to run. */
void request_dispatch(struct request *request);
/* A speculative request has its result, or is to run later. */
void request_hold(struct request *request);
/* Takes it from the lenders, and queues it for a local core. A speculative one is given up. */
void request_fall_back(struct request *request, struct reason reason);
/* Tells the wrapper to run it, for `request->reason`. `core` is NULL if it needs none. */
void request_run_locally(struct request *request, struct local_task *core);
/* Lets whoever has preprocessed it go on to compile it. */
void request_resume(struct request *request);
/* The result is held, verified locally, or delivered. */
void request_finish(struct request *request, const struct candidate_result *candidate);

/* Both make it done. The first tells the wrapper that the node will do nothing for it. */
void request_dismiss(struct request *request, struct reason reason);
void request_end(struct request *request);
void request_free_ended(struct origin *origin);

/* The wrapper's root directory, or -1 with errno set. */
int request_open_root(const struct request *request);
