/* The calls by which a general task reads what it has inherited; see inheritance.h. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* False if the call is not one of these. */
bool sys_inherited_handle(struct trap *trap);
