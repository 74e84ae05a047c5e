/* The origin's last look at a result whose observations hold. */
#pragma once

#include "toolchain/action/result.h"
#include "toolchain/compiler/plan.h"
#include "toolchain/inputs/observations.h"

/* Fails, saying why, if the compile must be run locally after all. */
int validate_result(const struct plan *plan, const struct file_cache *cache,
                    const struct observations *observed, const struct result *result,
                    struct err *err);
/* The part of that which concerns what it has read. */
int validate_reads(const struct plan *plan, const struct file_cache *cache,
                   const struct observations *observed, struct err *err);
/* Fails unless every change is one that the command may make. */
int validate_outputs(const struct plan *plan, const struct result *result, struct err *err);
