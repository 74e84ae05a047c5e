/* The calls by which a general task may come to read its standard input. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* Has the input fetched if this call is its first use. Returns whether the call needs no more. */
bool sys_stdin_handle(struct trap *trap);
