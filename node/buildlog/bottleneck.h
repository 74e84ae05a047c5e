/* What limited a build. Each slice of its time is put down to one cause, and the largest wins. */
#pragma once

#include "base/json.h"
#include "node/buildlog/reader.h"

#define BOTTLENECK_SLICES 200

enum limiter {
    LIMITER_NETWORK,
    LIMITER_ORIGIN,
    LIMITER_PEERS,
    LIMITER_JOBS,
    LIMITER_LONGEST,
    LIMITER_COUNT,
};

/* Averages over a slice: numbers of tasks, and shares from 0 to 1. */
struct time_slice {
    double tasks[PHASE_COUNT];
    double local_count, waiting_for_local, cached_here;
    double cores, node_load, pc_load;
    enum limiter limiter;
};

struct bottleneck {
    struct time_slice slices[BOTTLENECK_SLICES];
    double shares[LIMITER_COUNT];
    enum limiter limiter;
    char evidence[LIMIT_PATH], remedy[LIMIT_REASON];
};

/* A word for programs, and a phrase that follows "limited by". */
extern const char *const limiter_names[LIMITER_COUNT], *const limiter_phrases[LIMITER_COUNT];

void bottleneck_find(const struct logged_build *build, struct bottleneck *out);
json_t *bottleneck_json(const struct bottleneck *bottleneck);
