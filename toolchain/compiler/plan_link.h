/* Which links may travel, and what they may read. */
#pragma once

#include "toolchain/compiler/gcc.h"
#include "toolchain/policy/project_root.h"

/* Whether a driver hands a file of this name to the linker, and not to another compiler. */
bool link_takes(const char *path);
/* Fills plan->link. Keeps the link home if MESH_LINK says so or it is too small to gain, which
 * costs no more than a look at each input's size. */
void link_judge(const struct task *task, const struct gcc_command *command, struct plan *plan);
void link_judge_toolchain(const struct task *task, const struct compiler *compiler,
                          struct gcc_command *command, struct plan *plan);
/* Adds the linker's inputs and directories to plan->scope. */
void link_serve(struct project_cache *projects, const struct task *task,
                const struct gcc_command *command, struct plan *plan);
