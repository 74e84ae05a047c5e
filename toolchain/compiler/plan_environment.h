/* Which variables travel with a compile, and what they mean for it. */
#pragma once

#include "toolchain/compiler/gcc.h"
#include "toolchain/compiler/driver.h"

/* Fills plan->env and plan->withheld, and adds the directories that variables name to `command`. */
void environment_sort(const struct task *task, struct gcc_command *command, struct plan *plan);
/* Sets plan->clock_is_fixed, or sends the plan home if a look at the clock could go unseen. */
void environment_judge_clock(const struct compiler *compiler, const struct gcc_command *command,
                             struct plan *plan);
