/* Recording why a command stays home. */
#pragma once

#include "toolchain/compiler/plan.h"

/* The first reason stands, unless a later one has the stronger placement. */
void verdict_set(struct plan *plan, enum placement placement, const char *format, ...)
    PRINTF_LIKE(3, 4);
