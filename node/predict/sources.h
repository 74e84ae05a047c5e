/* The predictor's sources besides a dry run. Each sends the compiles that look due after `trigger`
 * to `fd`, as framed invocations, if it knows `trigger` itself. */
#pragma once

#include "node/proto/invocation.h"

enum staleness {
    STALENESS_UNBUILT,
    STALENESS_EDITED,
    STALENESS_NONE, /* if it is compiled all the same, it is for a header or for no reason */
};

enum staleness staleness_of(const struct invocation *invocation);
/* For a list of all of a project's compiles: whether this one is likely to follow `trigger`. */
bool staleness_suggests(const struct invocation *invocation, enum staleness trigger);

void database_predict(const struct invocation *trigger, enum staleness staleness, int fd);
/* Only the few that would keep a build on this many cores waiting. */
void siblings_predict(const struct invocation *trigger, uint32_t cores, int fd);

/* Of earlier builds in the process's own directory. `frames` gathers those of the present one. */
void last_build_add(struct buf *frames, const wire_value *invocation);
/* Keeps what earlier builds had for other outputs, since most builds make only a few. */
void last_build_save(struct span frames);
void last_build_predict(const struct invocation *trigger, enum staleness staleness, int fd);
