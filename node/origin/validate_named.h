/* A result that never looked at the program or at a source would outlive any change to them. */
#pragma once

#include "node/origin/state.h"

/* Fails unless `seen`, which has just been found to hold, covers the files that the command names.
 * A lender that stood in for the compiler has not read the program. */
int result_check_named_files(const struct request *request, const struct observations *observed,
                             bool is_mapped, struct err *err);
