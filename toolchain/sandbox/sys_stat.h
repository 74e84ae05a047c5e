/* stat. A general task is told the origin's figures where the sandbox's own would mislead it. */
#pragma once

#include "toolchain/sandbox/syscall_args.h"

int status_call(struct trap *trap, const struct path_call *call, const char *path);
/* fstat, with the address that its answer goes to. */
int status_call_by_descriptor(struct trap *trap, int fd, uint64_t address);
/* statfs and fstatfs. */
int status_call_of_volume(struct trap *trap, const struct entry *entry, uint64_t address);
