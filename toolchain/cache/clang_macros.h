/* Which of a command's macros clang used. It has nothing like gcc's -dU, but from version 14 it
 * warns whenever a macro that is marked as deprecated is expanded or tested, pasted or not. */
#pragma once

#include "toolchain/compiler/compiler.h"

/* Whether this command's preprocessor can be made to give those warnings. */
bool clang_macros_can_watch(const struct cache_args *args);
/* False for one that clang might offer as a remedy in a message, or could not mark. */
bool clang_macros_is_optional(const struct cache_args *args, const struct cache_arg *arg,
                              struct span name);
/* Adds the options that mark `names`, and that show the sources' own definitions. */
void clang_macros_watch(const struct strings *names, struct strings *argv);

/* Whether the preprocessor's messages show that the marks worked, and that this one was not met. */
bool clang_macros_is_unused(struct span errors, struct span name);
/* Whether a #pragma line of the output may have silenced a warning, or holds macros that only the
 * compile would expand. */
bool clang_macros_are_hidden_by(struct span pragma);
