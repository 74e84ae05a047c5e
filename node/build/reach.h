/* Which programs the preloaded library may be loaded into. It shares this file, so it uses
 * nothing but libc and never allocates. */
#pragma once

#include <stdbool.h>

/* Build tools, shells and scripts. Anything else might object: a program built with
 * AddressSanitizer refuses to start, and one of another word size prints a warning. */
bool reach_includes(const char *path);
