/* Finds the compiles that a driver would start, by running it with wrappers that only say what
 * they were given. So this is for a throwaway view. */
#pragma once

#include "node/proto/invocation.h"

/* Sends them to `fd`, with the directory and assignments of `line`. False if the program at `path`
 * is no driver. Unless it `has_compiler_name`, only a script is taken for one. */
bool driver_compiles_predict(const char *path, char **argv, bool has_compiler_name,
                             const struct invocation *line, int fd);
