/* Counts a compile's live processes and threads, by their numbers in the sandbox's PID namespace.
 */
#pragma once

#include "toolchain/sandbox/sandbox.h"

void pid_limit_start(struct pid_limit *pid_limit, pid_t first);
/* The task is about to start one more. Ends the run if that is too many. */
int pid_limit_admit(struct sandbox *sandbox);
