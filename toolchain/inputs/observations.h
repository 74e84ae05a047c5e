/* A task's observations: the facts that it relied on, and the paths that it took to be absent
 * without being told so. */
#pragma once

#include "base/limits.h"
#include "base/str.h"
#include "toolchain/inputs/file_cache.h"

/* Zero it to start. */
struct seen {
    VEC(uint32_t) ids;
    struct strings absent;
    VEC(uint32_t) confirmed; /* facts that the origin gave for the observation: they held then */
};

void seen_free(struct seen *seen);
void seen_add_all(struct seen *seen, const struct seen *more);
/* Sorts the ids, and appends the compressed form. */
void seen_seal(struct seen *seen, struct buf *out);
int seen_read(struct seen *seen, struct span sealed, struct err *err);

enum seen_check {
    SEEN_HOLDS,
    SEEN_STALE,   /* the catalog now has the corrections */
    SEEN_FOREIGN, /* it holds for the node, but the wrapper sees other files */
};

/* Checks every observation against the disk. `wrapper_root` is the wrapper's root directory if it
 * has its own mounts, else -1. `culprit` gets a path that failed, if one is known. */
enum seen_check seen_check(const struct seen *seen, struct catalog *catalog, int wrapper_root,
                           char culprit[LIMIT_PATH]);
/* Whether a wrapper with its own mounts sees the files that the catalog has just been shown. */
bool seen_holds_for(const struct seen *seen, struct catalog *catalog, int wrapper_root);
