/* What the origin's compiler says of itself with -v, and whether it has changed since. */
#pragma once

#include "toolchain/cross/cross_spec.h"

/* Fills in the target, version, include path and assembler, and adds the paths on which they rest
 * to `watched`. It cuts `text` into lines. */
int portrait_read(char *text, struct mapping *mapping, struct strings *watched, struct err *err);
/* Changes when one of those paths does. A directory's contents count only if it ends in a slash. */
struct hash portrait_stamp(const struct strings *watched);
