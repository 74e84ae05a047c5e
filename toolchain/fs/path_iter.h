/* Steps through a path as the kernel does, a component at a time, splicing in link targets. */
#pragma once

#include <stdbool.h>

#include "base/limits.h"

struct walk {
    char name[256];   /* the current component; never "." */
    bool is_last;     /* only "/" or "/." follows it, if anything */
    bool needs_dir;   /* something follows it, if only "/" */
    const char *rest; /* what follows it */
    int error;        /* ENAMETOOLONG or ELOOP, once a call has returned false for that */
    unsigned hops;
    char text[2 * LIMIT_PATH];
};

void walk_start(struct walk *walk, const char *path);
bool walk_next(struct walk *walk);
/* Goes on with the target in place of the current component. If the target is absolute, the
 * caller goes back to the root. */
bool walk_follow(struct walk *walk, const char *target);
