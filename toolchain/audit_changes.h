#pragma once

#include "toolchain/command/plan.h"
#include "toolchain/outcome.h"

/* Fails unless every change is one that the command may make. */
int audit_changes(const struct plan *plan, const struct outcome *outcome, struct err *err);
