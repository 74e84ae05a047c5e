/* What a compile may read. */
#pragma once

#include "toolchain/compiler/gcc.h"
#include "toolchain/policy/project_root.h"

/* Serves a file or directory that the command names; returns where it really is, for free(). */
char *inputs_serve(struct access_policy *policy, const char *cwd, const char *path);
/* The project that holds `source`, else the working directory; for free(). */
char *inputs_root(struct project_cache *projects, const struct access_policy *policy,
                  const struct task *task, const char *source);
/* Fills plan->root, sources, inputs and include_dirs, and the reading half of plan->scope. */
void inputs_plan(struct project_cache *projects, const struct task *task,
                 const struct gcc_command *command, struct plan *plan);
