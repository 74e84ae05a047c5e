/* What a compile may read. */
#pragma once

#include "toolchain/command/command.h"
#include "toolchain/command/survey.h"

/* The project that holds `source`, else the working directory; for free(). */
char *inputs_root(struct survey *survey, const struct scope *scope, const struct task *task,
                  const char *source);
/* Fills plan->root, sources, inputs and include_folders, and the reading half of plan->scope. */
void inputs_plan(struct survey *survey, const struct task *task, const struct command *command,
                 struct plan *plan);
