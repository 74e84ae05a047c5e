/* Looking into the process that waits in a trap. */
#pragma once

#include "toolchain/sandbox/trap.h"
#include "toolchain/tracer/tracer.h"

bool tracee_read(const struct trap *trap, uint64_t address, void *out, size_t size);
bool tracee_status(const struct trap *trap, int fd, struct stat *status);
/* The absolute path of a descriptor or AT_FDCWD. Spoils the trace if it has none. */
bool tracee_dir(struct tracer *tracer, const struct trap *trap, int fd, char out[LIMIT_PATH]);
/* A path argument, as the trace spells it. False if it is empty, or has spoiled the trace. */
bool tracee_path(struct tracer *tracer, const struct trap *trap, int dir_fd, uint64_t address,
                 char out[LIMIT_PATH]);
