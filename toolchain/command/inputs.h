/* What a compile may read. */
#pragma once

#include "toolchain/command/command.h"
#include "toolchain/command/survey.h"

/* Fills plan->sources, inputs and include_folders, and the reading half of plan->scope. */
void inputs_plan(struct survey *survey, const struct task *task, const struct command *command,
                 struct plan *plan);
