/* Which variables travel with a general command: all but those that look like credentials, unless
 * MESH_PASS names them. */
#pragma once

#include "toolchain/compiler/plan.h"

/* Fills plan->env and plan->withheld, and keeps a command that uses a secret at home. */
void env_secrets_filter(const struct task *task, struct plan *plan);
/* Adds the names that such a plan would withhold from `env`, a list of NAME=VALUE. */
void env_secrets_withheld(const struct strings *env, struct strings *names);
