/* What each trapped system call means for the trace. */
#pragma once

#include "toolchain/sandbox/trap.h"
#include "toolchain/tracer/tracer.h"

void calls_record(struct witness *witness, struct trap *trap);
