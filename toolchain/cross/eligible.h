/* Which compiles may run on a peer of another architecture. */
#pragma once

#include "toolchain/compiler/plan.h"

/* Fails, saying why, unless a test compile can stand for this compile. `task` has the plan's
 * variables. */
int cross_check_eligible(const struct task *task, const struct plan *plan, struct err *err);
/* Adds the variables that a test compile needs in order to stand for it. */
void cross_test_env(const struct strings *env, struct strings *out);
