/* execve. The kernel opens a program's loader and a script's interpreter without a trap. */
#pragma once

#include "toolchain/sandbox/syscall_args.h"

int sys_exec(struct trap *trap, const struct path_call *call, const char *path);
