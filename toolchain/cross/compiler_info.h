/* What the origin's compiler says of itself with -v, and whether it has changed since. */
#pragma once

#include "toolchain/cross/cross_spec.h"

/* Fills in the target, version, include path and assembler, and adds the paths on which they rest
 * to `watched`. It cuts `text` into lines. */
int compiler_info_read(char *text, struct cross_spec *spec, struct strings *watched,
                       struct err *err);
/* Changes when one of those paths does. A directory's contents count only if it ends in a slash. */
struct hash compiler_info_stamp(const struct strings *watched);
