/* Stores a request's result in the cache, once it has run. */
#pragma once

#include "node/origin/state.h"
#include "node/proto/peer.h"

/* `accesses` is the access log of a cross compile. */
void cache_store_remote(struct request *request, const struct candidate_result *candidate,
                        const struct peer_result *reply, struct span accesses);
/* For a traced run. `preprocessing` may be NULL. */
void cache_store_local(struct request *request, const struct access_log *accesses,
                       const struct access_log *preprocessing, struct span result);
