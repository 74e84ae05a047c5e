/* A request's dealings with the cache: looking its result up, and filing it once it has run. */
#pragma once

#include "node/origin/state.h"

/* What MESH_CACHE in `env` asks for. */
enum cache_mode recall_mode(const struct strings *env);

/* For a request that could travel. Finishes it from the cache, or sooner or later calls
 * request_proceed. */
void recall_begin(struct request *request, enum cache_mode mode, bool may_loosen);
/* The same with a loose key; it is request_resume that is called on a miss. */
void recall_loosely(struct request *request, struct recipe loose);

void recall_give_up_loosely(struct request *request);
void recall_give_up_claim(struct request *request);

/* Keeps the result of a peer, which has been accepted. `result` is its message. */
void recall_keep_lent(struct request *request, const wire_value *result, struct span outcome,
                      const struct public_key *signer);
/* The same for one that a stand-in for the compiler made, relying on `seen`. */
void recall_keep_mapped(struct request *request, const struct trace *trace, const struct seen *seen,
                        struct span outcome, const struct public_key *signer);
/* Files the result of a run at home. `preprocessing` may be NULL. */
void recall_file_own(struct request *request, const struct trace *trace,
                     const struct trace *preprocessing, struct span outcome);
void recall_end(struct request *request);
