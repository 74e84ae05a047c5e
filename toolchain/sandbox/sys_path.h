/* The system calls that take paths. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* False if the call is not one of them. */
bool sys_path_handle(struct trap *trap);
