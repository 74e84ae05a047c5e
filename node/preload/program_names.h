/* What a program's name says about it. The preloaded library shares this file, so it uses
 * nothing but libc and never allocates. */
#pragma once

#include "base/word_list.h"

/* Whether the last component of `path`, which may be NULL, is in that word list. */
bool program_is_named(const char *path, const char *names);
/* A C, C++ or Fortran driver, with any target before it and version after:
 * "arm-none-eabi-g++-13.2". */
bool name_is_compiler(const char *name);
/* A program that runs many compilers: make, ninja and their kin. */
bool name_is_build_tool(const char *name);
/* GNU make or ninja, whose children the preloaded library may send to mesh. */
bool name_runs_recipes(const char *name);
/* One that may look a compiler up and keep the answer, and so must not see mesh's symlinks. */
bool name_looks_up_compilers(const char *name);
