/* Drivers: scripts and small programs that add options and start the real compiler, such as
 * musl-gcc and mpicc. One may read any file or variable, so it always runs locally, under the hooks
 * of `mesh build`. The compile that it starts then reaches a wrapper of its own. */
#pragma once

#include "node/wrapper/child.h"

/* Whether it has -c, a source and an object, which no other kind of command has. */
bool driver_has_compile_arguments(char *const *argv);
/* Whether the command has a compile's or a link's arguments, and `path` is no compiler that mesh
 * knows. Cheap for a compiler. */
bool driver_is_likely(const char *path, char **argv);
/* Runs it to its end, once its hooks are in the environment. `has_compiled` says whether a wrapper
 * below took the work over. False if it could not be started. */
bool driver_run(const char *path, char **argv, struct child *child, bool *has_compiled);
/* For a compiler's wrapper: tells the driver above, if any, that the work is now here. */
void driver_take_over(char **argv);
