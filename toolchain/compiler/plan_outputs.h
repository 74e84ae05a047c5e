/* What a compile may write. */
#pragma once

#include "toolchain/compiler/gcc.h"
#include "toolchain/compiler/driver.h"

/* Fills plan->outputs and the writing half of plan->scope, whose inputs are known already.
 * An output that is no ordinary file sends the plan home. */
void outputs_plan(const char *cwd, const struct gcc_command *command,
                  const struct compiler *compiler, struct plan *plan);
