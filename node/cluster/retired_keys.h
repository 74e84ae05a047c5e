/* The cluster's part in `mesh rekey`. */
#pragma once

#include "node/cluster/cluster.h"

/* Fails, giving the remedy, unless this node holds a key that it may replace. */
int cluster_check_rekey(const struct cluster *cluster, struct err *err);
/* Fails while the member list may be incomplete, since those not on it would be left out. That soon
 * passes, so `mesh rekey` waits when it is given this reason. */
#define CLUSTER_NOT_ACQUAINTED                                                                     \
    "it has only just started or taken a new key, and may not know all members yet"
int cluster_check_acquainted(const struct cluster *cluster, struct err *err);
/* Stores the key and moves to it, with the door shut. `contacts` have it too, or are about to.
 * On failure nothing has changed. */
int cluster_replace_key(struct cluster *cluster, const struct mesh_key *key,
                        const struct address *contacts, size_t contact_count, struct err *err);
