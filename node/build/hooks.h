/* How `mesh build` gets between a build tool and its compilers: links first on PATH, and a
 * preloaded library for compilers that are called by their paths. */
#pragma once

#include "base/err.h"

/* Makes the links and the library, unless they are there, and changes this process's environment
 * to use them. `program` is the path of the command that will be run. */
int hooks_install(const char *program, struct err *err);
