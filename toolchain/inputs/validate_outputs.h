#pragma once

#include "toolchain/action/result.h"
#include "toolchain/compiler/plan.h"

/* Fails unless every change is one that the command may make. */
int validate_outputs(const struct plan *plan, const struct result *result, struct err *err);
