/* Turns what a task left in the sandbox into its outcome. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Once the task's processes are gone: appends a message for result_read, or ends the run. */
int collect_outputs(struct sandbox *sandbox, int wait_status, struct buf *result);
