/* Lists a directory from the origin's names, which gives their order and needs nothing placed. What
 * the task removed is left out, and what it added comes last. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* Answers getdents64 and getdents. */
int sys_getdents(struct trap *trap);
