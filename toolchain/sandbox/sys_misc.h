/* The trapped system calls that take no path. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* A call that it does not know sends the task home. */
void sys_misc_handle(struct trap *trap);
