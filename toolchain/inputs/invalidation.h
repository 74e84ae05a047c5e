/* Tells from the file cache's list of changes when a task's observations have ceased to hold. It
 * only saves time: a result is still checked with observations_check before it is used. */
#pragma once

#include "toolchain/inputs/observations.h"

struct invalidation_key {
    uint32_t path_hash;
    uint32_t id; /* 0 for a path that was taken to be absent */
};

/* Zero it to start. */
struct invalidation_set {
    VEC(struct invalidation_key) paths; /* by hash */
};

/* All of `observed` holds in the file cache at this moment. */
void invalidation_fill(struct invalidation_set *set, const struct observations *observed,
                       const struct file_cache *cache);
void invalidation_free(struct invalidation_set *set);
/* For a changed item: whether it is on the list, and no longer as it was seen. */
bool invalidation_matches(const struct invalidation_set *set, const struct file_cache *cache,
                          const struct cached_path *item);
