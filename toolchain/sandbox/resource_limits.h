/* A general task's resource limits. It reads the origin's, and the lender's kernel enforces those
 * that it may set. A call that returns -1 has ended the run. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* Gives the first process the origin's, unless this PC's own are too low. */
int resource_limits_inherit(struct sandbox *sandbox, struct ptracee *first);
/* Answers prlimit64. Either address may be 0. */
int resource_limits_call(struct trap *trap, pid_t process, uint64_t resource, uint64_t new_address,
                         uint64_t old_address);
