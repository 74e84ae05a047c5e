/* Carries mesh's variables past a program that gives its commands an environment of their own, as
 * SCons and `env -i` do. The preloaded library adds them at each exec, and takes them out again
 * before the new program's main, so the build never sees them. Nothing here allocates. */
#pragma once

#include <stddef.h>

#define BUILD_VARIABLES_MOST 48

/* What an exec adds to an environment. */
struct build_variables {
    char *entries[BUILD_VARIABLES_MOST + 1];
    size_t count;
    char hidden[1024]; /* the last entry, which names the others */
};

/* Remembers this process's MESH variables. Those that were added for it leave its environment, and
 * so does `library` in LD_PRELOAD. */
void build_variables_take(const char *library);
/* Those that `env`, which may be NULL, lacks. */
void build_variables_missing(char *const env[], struct build_variables *out);
