/* What a compile may read. */
#pragma once

#include "toolchain/compiler/command_line.h"
#include "toolchain/policy/project_root.h"

/* Serves a file or directory that the command names; returns where it really is, for free(). */
char *inputs_serve(struct scope *scope, const char *cwd, const char *path);
/* The project that holds `source`, else the working directory; for free(). */
char *inputs_root(struct survey *survey, const struct scope *scope, const struct task *task,
                  const char *source);
/* Fills plan->root, sources, inputs and include_dirs, and the reading half of plan->scope. */
void inputs_plan(struct survey *survey, const struct task *task, const struct command *command,
                 struct plan *plan);
