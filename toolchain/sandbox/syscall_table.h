/* What becomes of each system call of a task, and the seccomp filter that is made of that. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* A smaller mapping is never refused for its size, unless the kernel counts every page. */
#define CALL_LARGE_MAPPING ((uint64_t)256 << 20)

/* The filter for compiles or for generic tasks, for trap_install_filter. */
int syscall_table_compile(bool is_generic, struct buf *program, struct err *err);
/* Whether a generic task's call with these arguments waits for the supervisor. */
bool syscall_table_traps(int number, const uint64_t args[6]);
