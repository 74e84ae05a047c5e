/* Runs one task in the sandbox and serves its traps until its last process is gone. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

struct launch_report {
    int wait_status;
    uint32_t cpu_ms, peak_kb;
};

/* Returns -1 if the run was ended early. */
int launch_task(struct sandbox *sandbox, struct launch_report *report);
/* Goes through all of launching but the exec, to learn whether this machine allows it. */
int launch_rehearse(struct sandbox *sandbox, struct err *err);
