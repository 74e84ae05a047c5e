/* Remembering that the node stands still, so that each compile of a serial build need not wait to
 * find that out. `cpu_ns` is the processor time that it has used, or 0 if that is unknown. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

void frozen_node_note(int64_t cpu_ns);
/* Whether a wrapper has given up on the node, and it has not run since. */
bool frozen_node_is_known(int64_t cpu_ns);
