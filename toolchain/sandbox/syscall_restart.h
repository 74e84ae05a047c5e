/* A signal that comes while a call waits for the supervisor would make it fail with EINTR, though
 * at home that call never waits. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* The tracee has stopped to be given a signal. Has a call that only the sandbox let it interrupt
 * made again afterwards. Returns -1 if there may be such a call, and that cannot be done. */
int syscall_restart(const struct ptracee *tracee);
