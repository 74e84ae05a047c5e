/* Telling a build tool how many jobs to run. */
#pragma once

#include "base/text.h"

/* Copies `argv` to `command`, and asks for `jobs` there or in this process's environment. What
 * the user chose, in the command, MAKEFLAGS or CMAKE_BUILD_PARALLEL_LEVEL, comes first. */
void parallel_apply(char *const *argv, unsigned jobs, struct strings *command);
