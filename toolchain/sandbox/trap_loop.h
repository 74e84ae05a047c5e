/* The supervisor's loop while a task runs: it serves the traps and reports progress, and for a
 * generic task also attends to the processes, streams and checkpoints. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Returns when the task has ended or the run has been ended early. */
void trap_loop_run(struct sandbox *sandbox, int listener, pid_t first);
/* Takes a message of stream.h from the wrapper. */
void trap_loop_receive(struct sandbox *sandbox, struct span message);
