/* The lender's own programs that stand in for a compiler of another architecture, with their
 * libraries. It is all that a task ever sees of the lender, and holds only system files that
 * anybody there can read. In the sandbox they lie together in one directory. */
#pragma once

#include "toolchain/action/task.h"
#include "toolchain/cross/cross_spec.h"

struct cross_toolchain {
    struct strings names, paths; /* each file's name in the toolchain, and its real path */
};

/* Names the program that the spec calls for; equal names mean equal toolchains. */
void cross_toolchain_name(const struct cross_spec *spec, char out[LIMIT_NAME]);
/* Call cross_toolchain_free even if it fails. */
int cross_toolchain_find(const struct cross_spec *spec, struct cross_toolchain *toolchain,
                         struct err *err);
void cross_toolchain_free(struct cross_toolchain *toolchain);
/* Makes the task use the toolchain, whose files are in `prefix`/bin. */
void cross_toolchain_rewrite(const struct cross_spec *spec, const char *prefix, struct task *task);
