/* Files a request's result in the cache, once it has run. */
#pragma once

#include "node/origin/state.h"

/* Keeps the result of a peer, which has been accepted. `result` is its message. */
void keep_lent(struct request *request, const wire_value *result, struct span outcome,
               const struct public_key *signer);
/* The same for one that a stand-in for the compiler made, relying on `seen`. */
void keep_mapped(struct request *request, const struct trace *trace, const struct seen *seen,
                 struct span outcome, const struct public_key *signer);
/* Files the result of a run at home. `preprocessing` may be NULL. */
void keep_own(struct request *request, const struct trace *trace, const struct trace *preprocessing,
              struct span outcome);
