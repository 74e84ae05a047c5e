/* A request keeps its claim on a cache key only while its compile makes progress, since others,
 * here and on other PCs, may be waiting for it. */
#pragma once

#include "node/origin/state.h"

/* Call it at least once a second while there are requests. */
void stall_review(struct origin *origin);
