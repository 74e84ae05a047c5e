/* Files a request's result in the cache, once it has run. */
#pragma once

#include "node/origin/state.h"

/* Keeps the result of a peer, which has been accepted. `result` is its message. */
void cache_store_remote(struct request *request, const wire_value *reply, struct span result,
                        const struct public_key *signer);
/* The same for one that a stand-in for the compiler made, relying on `seen`. */
void cache_store_cross(struct request *request, const struct access_log *accesses,
                       const struct observations *observed, struct span result,
                       const struct public_key *signer);
/* Files the result of a run at home. `preprocessing` may be NULL. */
void cache_store_local(struct request *request, const struct access_log *accesses,
                       const struct access_log *preprocessing, struct span result);
