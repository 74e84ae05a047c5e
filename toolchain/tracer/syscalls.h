/* What each trapped system call means for the trace. */
#pragma once

#include "toolchain/sandbox/trap.h"
#include "toolchain/tracer/tracer.h"

void syscalls_record(struct tracer *tracer, struct trap *trap);
