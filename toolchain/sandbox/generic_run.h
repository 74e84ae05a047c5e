/* The supervisor's loop for a general task: its traps, processes, streams and checkpoints. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Returns when the task has ended or the run has been ended early. */
void generic_run_serve(struct sandbox *sandbox, int listener, pid_t first);
/* Takes a message of stream.h from the wrapper. */
void generic_run_receive(struct sandbox *sandbox, struct span message);
