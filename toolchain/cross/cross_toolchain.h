/* A kit: the lender's own programs that stand in for a compiler of another architecture, with their
 * libraries. It is all that a task ever sees of the lender, and holds only system files that
 * anybody there can read. In the sandbox they lie together in one directory. */
#pragma once

#include "toolchain/action/task.h"
#include "toolchain/cross/cross_spec.h"

struct kit {
    struct strings names, paths; /* each file's name in the kit, and its real path */
};

/* Names the program that the mapping calls for; equal titles mean equal kits. */
void kit_title(const struct mapping *mapping, char out[LIMIT_NAME]);
/* Call kit_free even if it fails. */
int kit_find(const struct mapping *mapping, struct kit *kit, struct err *err);
void kit_free(struct kit *kit);
/* Makes the task use the kit, whose files are in `home`/bin. */
void kit_rewrite(const struct mapping *mapping, const char *home, struct task *task);
