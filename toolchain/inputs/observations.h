/* A task's observations: the facts that it relied on, and the paths that it took to be absent
 * without being told so. */
#pragma once

#include "base/limits.h"
#include "base/str.h"
#include "toolchain/inputs/file_cache.h"

/* Zero it to start. */
struct observations {
    VEC(uint32_t) ids;
    struct strings absent;
    VEC(uint32_t) confirmed; /* facts that the origin gave for the observation: they held then */
};

void observations_free(struct observations *observed);
void observations_add_all(struct observations *observed, const struct observations *more);
/* Drops those of `path`, in whatever state they found it. */
void observations_forget(struct observations *observed, const struct file_cache *cache,
                         const char *path);
/* Adds to `rest` those of `observed` that `known` lacks. */
void observations_subtract(const struct observations *observed, const struct observations *known,
                           struct observations *rest);
/* Sorts the ids, and appends the compressed form. */
void observations_pack(struct observations *observed, struct buf *out);
int observations_read(struct observations *observed, struct span packed, struct err *err);

enum observations_state {
    OBSERVATIONS_HOLD,
    OBSERVATIONS_STALE,   /* the file cache now has the corrections */
    OBSERVATIONS_FOREIGN, /* it holds for the node, but the wrapper sees other files */
};

/* Checks every observation against the disk. `wrapper_root` is the wrapper's root directory if it
 * has its own mounts, else -1. `since_us` is as in a disk_check. `failed_path` gets a path that
 * failed, if one is known. */
enum observations_state observations_check(const struct observations *observed,
                                           struct file_cache *cache, int wrapper_root,
                                           uint64_t since_us, char failed_path[LIMIT_PATH]);
/* Whether a wrapper with its own mounts sees the files that the file cache has just been shown. */
bool observations_hold_for(const struct observations *observed, struct file_cache *cache,
                           int wrapper_root);
