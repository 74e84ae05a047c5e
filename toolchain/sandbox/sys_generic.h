/* The trapped calls without a path that only a general task may make, or that mean more for one. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* False if the call is not one of them. */
bool sys_generic_handle(struct trap *trap);
