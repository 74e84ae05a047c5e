/* Why the cache missed: a task is compared with the note on the last compile of its source. */
#pragma once

#include "node/buildlog/input_diff.h"
#include "node/buildlog/input_history.h"
#include "toolchain/cache/key.h"

/* What the cache was asked for. All is borrowed. */
struct cache_query {
    const struct task *task;
    const struct plan *plan;
    const struct cache_params *params;
    const struct cache_key *key;
    struct file_cache *file_cache; /* may be NULL if the cache is not in use */
};

void miss_reason_remember(struct input_history *history, const struct cache_query *query,
                          const struct observations *observed, const struct hash *inputs_digest);
/* Appends the particulars to the empty `detail`. */
enum miss_reason miss_reason_find(struct input_history *history, const struct cache_query *query,
                                  struct buf *detail);
