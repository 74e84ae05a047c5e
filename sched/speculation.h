/* How far a build's compiles may be run ahead of it, and in which order. No I/O and no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One build's. Times are processor times. Zero it to start. */
struct speculation_budget {
    uint64_t open_ms;     /* started, and so far neither used nor thrown away */
    uint64_t used_ms;     /* done ahead, and taken by the build */
    uint64_t wasted_ms;   /* done ahead, and thrown away */
    uint64_t demanded_ms; /* of all that the build has asked for */
    size_t held_bytes;
};

/* The most that held results may take on a PC with this much memory free. */
size_t speculation_most_bytes(uint32_t free_mb);
/* Whether unused results are what keeps more from being started. */
bool speculation_is_far_ahead(const struct speculation_budget *budget, uint32_t cores,
                              size_t most_bytes);
bool speculation_may_start(const struct speculation_budget *budget, uint32_t cores,
                           size_t most_bytes);
/* When a compile should start, on a scale that is good only for ordering. The build asks for it
 * after compiles that take `earlier_ms` in all. */
int64_t speculation_deadline(uint64_t earlier_ms, uint32_t expected_ms, uint32_t cores);
/* How many of this PC's `cores` may compile ahead, when other PCs lend `lent_cores`. */
uint32_t speculation_own_cores(uint32_t cores, uint32_t busy_cores, uint32_t lent_cores);
