/* Turns what a compiler wrote in one project directory into what it would have written in another.
 * Each appends to `out`, and returns false unless it is certain of every byte. */
#pragma once

#include "base/buf.h"
#include "toolchain/compiler/compiler.h"

/* Whether compilers write the directory's name as it is. No other is moved from or to. */
bool relocate_can_spell(const char *dir);
/* The lines are broken afresh, as the compiler breaks them. False for any other kind of file. */
bool relocate_dependencies(struct span text, enum compiler_family family, const char *from,
                           const char *to, struct buf *out);
/* The caller knows that no source holds `from`, so that it is in no quoted line. */
bool relocate_messages(struct span text, const char *from, const char *to, struct buf *out);
