/* stat. A general task is told the origin's figures where the sandbox's own would mislead it. */
#pragma once

#include "toolchain/sandbox/syscall_args.h"

int sys_stat(struct trap *trap, const struct path_call *call, const char *path);
/* fstat, with the address that its answer goes to. */
int sys_stat_fd(struct trap *trap, int fd, uint64_t address);
/* statfs and fstatfs. */
int sys_stat_volume(struct trap *trap, const struct input_entry *entry, uint64_t address);
