/* Counts a compile's live processes and threads, by their numbers in the sandbox's PID namespace.
 */
#pragma once

#include "toolchain/sandbox/sandbox.h"

void census_start(struct census *census, pid_t first);
/* The task is about to start one more. Ends the run if that is too many. */
int census_admit(struct sandbox *sandbox);
