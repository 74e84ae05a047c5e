/* A guess at whether a compile is due, from the times of its source and its output alone. */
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
