/* The supervisor's part in running a compile of another architecture: it mounts a toolchain under
 * the sandbox's /dev, has it pass the test compile, and makes the task use it. */
#pragma once

#include "base/limits.h"
#include "base/wire.h"
#include "crypto/hash.h"

#define CROSS_MOST_MOUNTS 8

struct sandbox;
struct input_entry;

struct cross_mount {
    char title[LIMIT_NAME];
    struct hash signature; /* of its files */
};

/* Zero it to start. */
struct cross_mounts {
    struct cross_mount mounts[CROSS_MOST_MOUNTS];
    size_t count;

    /* Of the present task. */
    bool is_emulating, is_refused, is_proven;
    struct hash proof;
};

/* Before each task. `spec` is empty for one of this PC's architecture. May end the run. */
void cross_mount_prepare(struct sandbox *sandbox, struct span spec);
/* The access log, from which the origin makes the cache entry. Empty if there is to be none. */
void cross_mount_trace(const struct sandbox *sandbox, struct buf *trace);
/* Whether the task is to find nothing at this entry, with `rest` still to follow: a name that a
 * mounted toolchain lacks, or what qemu would like to know of the machine. */
bool cross_mount_hides(const struct sandbox *sandbox, const struct input_entry *entry,
                       const char *rest);
/* Whether the path is the mounted toolchain's, and no input of the task. */
bool cross_mount_owns(const struct sandbox *sandbox, const char *path);
