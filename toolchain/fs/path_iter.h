/* Steps through a path as the kernel does, a component at a time, splicing in symlink targets. */
#pragma once

#include <stdbool.h>

#include "base/limits.h"

struct path_iter {
    char name[256];   /* the current component; never "." */
    bool is_last;     /* only "/" or "/." follows it, if anything */
    bool needs_dir;   /* something follows it, if only "/" */
    const char *rest; /* what follows it */
    int error;        /* ENAMETOOLONG or ELOOP, once a call has returned false for that */
    unsigned hops;
    char text[2 * LIMIT_PATH];
};

void path_iter_start(struct path_iter *iter, const char *path);
bool path_iter_next(struct path_iter *iter);
/* Goes on with the target in place of the current component. If the target is absolute, the
 * caller goes back to the root. */
bool path_iter_follow(struct path_iter *iter, const char *target);
