/* Looks at a task's files on the origin's disk. Every path is fresh from lstat, once between
 * disk_look_start and disk_look_end; the catalog spares only the hashing. */
#pragma once

#include "toolchain/cache/fs_view.h"
#include "toolchain/policy/access_policy.h"
#include "toolchain/inputs/observations.h"

struct disk_look {
    struct catalog *catalog;
    struct item *cwd;
    uint32_t stamp;
    struct seen seen; /* all that it has relied on */

    /* The caller may set these after the start. */
    const char *root;          /* as for essence_of */
    const struct scope *scope; /* to learn of reads that the task would not be served */
    bool keeps_to_scope;       /* and to refuse them */

    bool went_past_scope;
};

void disk_look_start(struct disk_look *look, struct catalog *catalog, const char *cwd);
void disk_look_end(struct disk_look *look);
/* For a subject. */
bool disk_look(void *looker, const char *path, unsigned uses, struct sight *out);
