/* What the programs behind LTO need beyond a compiler's calls: lld, lto-wrapper, and the make,
 * touch and mv that it runs. Each is let off only what cannot reach the result. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* From version 4.4, make shares out its jobs through a FIFO. */
bool lto_quirks_makes_jobserver(const struct trap *trap);
/* Both return false if the call is none of these; else it has been dealt with. */
bool lto_quirks_open(struct trap *trap, const char *path, int flags);
bool lto_quirks_handle(struct trap *trap);
