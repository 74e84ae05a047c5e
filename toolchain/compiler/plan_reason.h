/* Recording why a command stays home. */
#pragma once

#include "toolchain/compiler/plan.h"

/* The first reason stands, unless a later one has the stronger placement. */
void plan_run_locally(struct plan *plan, enum plan_placement placement, const char *format, ...)
    PRINTF_LIKE(3, 4);
