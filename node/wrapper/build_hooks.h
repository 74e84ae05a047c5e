/* How `mesh build` gets between a build tool and its compilers: a preloaded library, and symlinks
 * first on PATH for those programs alone that no library reaches. */
#pragma once

#include <stdbool.h>

#include "base/err.h"

/* Makes the symlinks and the library, unless they are there, and changes this process's environment
 * to use them. `program` is the path of the command that will be run. */
int build_hooks_install(const char *program, struct err *err);
/* Inside a build, after environment_leave_build: puts back the hook that reaches `program`. */
void build_hooks_apply(const char *program);
/* The same for a driver, inside a build or not. False if no hook reaches it. */
bool build_hooks_apply_to_driver(const char *program);
