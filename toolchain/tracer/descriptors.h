/* The descriptors that a command inherits. Writes to 1 and 2 are recorded as they pass; any other
 * way of moving data through an inherited descriptor is a flaw. */
#pragma once

#include "toolchain/sandbox/trap.h"
#include "toolchain/tracer/tracer.h"

/* Fills in witness->inherited. */
int descriptors_list(struct tracer *tracer, struct err *err);
/* False if the call is not one that traps only for its descriptor. */
bool descriptors_record(struct tracer *tracer, const struct trap *trap);
