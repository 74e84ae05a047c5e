/* Which variables travel with a general command: all but those that look like secrets. */
#pragma once

#include "toolchain/command/plan.h"

/* `entry` is NAME=VALUE. */
bool secrets_include(const char *entry);
/* Fills plan->env and plan->withheld, and keeps a command that uses a secret at home. */
void secrets_sort(const struct task *task, struct plan *plan);
