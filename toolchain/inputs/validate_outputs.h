#pragma once

#include "toolchain/compiler/plan.h"
#include "toolchain/action/result.h"

/* Fails unless every change is one that the command may make. */
int audit_changes(const struct plan *plan, const struct outcome *outcome, struct err *err);
