/* Tells from the catalog's journal when a task's observations have ceased to hold. It only saves
 * time: a result is still checked with seen_check before it is used. */
#pragma once

#include "toolchain/inputs/observations.h"

struct watched {
    uint32_t path_hash;
    uint32_t id; /* 0 for a path that was taken to be absent */
};

/* Zero it to start. */
struct watchlist {
    VEC(struct watched) paths; /* by hash */
};

/* All of `seen` holds in the catalog at this moment. */
void watchlist_fill(struct watchlist *list, const struct seen *seen, const struct catalog *catalog);
void watchlist_free(struct watchlist *list);
/* For an item in the journal: whether it is on the list, and no longer as it was seen. */
bool watchlist_is_broken_by(const struct watchlist *list, const struct catalog *catalog,
                            const struct item *item);
