/* The origin's last look at a result whose observations hold. */
#pragma once

#include "toolchain/compiler/plan.h"
#include "toolchain/inputs/observations.h"
#include "toolchain/action/result.h"

/* Fails, saying why, if the compile must be run at home after all. */
int audit_result(const struct plan *plan, const struct catalog *catalog, const struct seen *seen,
                 const struct outcome *outcome, struct err *err);
/* The part of that which concerns what it has read. */
int audit_reads(const struct plan *plan, const struct catalog *catalog, const struct seen *seen,
                struct err *err);
