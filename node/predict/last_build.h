/* The compiles that earlier builds in this directory ran, for builds that cannot be asked.
 *
 * Each directory has a file in the node's `compiles/`: a frame with the version under "v", then
 * framed invocations. One that cannot be read counts as empty. */
#pragma once

#include "node/predict/staleness.h"

#define LAST_BUILD_DIR "compiles"

/* Zero it to start. The directory is the process's own. */
struct last_build {
    struct buf frames; /* of the present build */
};

void last_build_add(struct last_build *record, const wire_value *invocation);
/* Keeps what earlier builds had for other outputs, since most builds make only a few. */
void last_build_save(const struct last_build *record);
/* If `trigger` is among them, sends those that look due to `fd`. */
void last_build_predict(const struct invocation *trigger, enum staleness staleness, int fd);
