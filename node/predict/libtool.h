/* What `libtool --mode=compile` runs. Its own dry run would take as long as the script does in the
 * real build, which is most of what the origin has to do there. */
#pragma once

#include "base/str.h"

#define LIBTOOL_MOST_COMPILES 2

struct libtool_compile {
    struct strings argv;
    bool is_silenced;
};

/* `words` start with the script, whose settings are read. Adds the variables that it sets to
 * `assignments`, and returns how many compiles it has filled in. */
size_t libtool_expand(char *const *words, struct strings *assignments,
                      struct libtool_compile compiles[LIBTOOL_MOST_COMPILES]);
