/* A general task's calls that start, signal, group and trace processes, or map much memory. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* False if the call is not one of these. */
bool sys_process_handle(struct trap *trap);
