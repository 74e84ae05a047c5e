/* Asks a copy of a running make or ninja what it would do, in a throwaway view of the files. */
#pragma once

#include "node/predict/ancestry.h"

/* Sends each compile to `fd` as a framed invocation. The process becomes the sandbox's program,
 * and this returns only if that fails. Where there can be no such view, nothing is run. */
void dry_run_predict(const struct build_tool *tool, int fd);

/* What that program does when this is its only argument. */
#define DRY_RUN_ARGUMENT "--dry-run-helper"
_Noreturn void dry_run_main(void);
