/* The plan for a command that is not a compile, of which only the words are known. */
#pragma once

#include "toolchain/compiler/plan.h"
#include "toolchain/policy/project_root.h"

/* Its one source is the program, and its inputs are the files that it names. */
void plan_generic(struct project_cache *projects, const struct task *task, struct plan *plan);
