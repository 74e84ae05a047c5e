/* gcc's specs files. Most only add options, and are then inputs like any other. */
#pragma once

#include "base/str.h"

/* Whether the file is readable and adds nothing to a compile that a trace would miss: no program,
 * plugin, variable, clock or native processor. Adds the files that it includes to `names`, as it
 * spells them, unless they are there already. */
bool specs_file_is_plain(const char *path, struct strings *names);
