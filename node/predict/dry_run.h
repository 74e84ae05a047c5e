/* Asks a running make or ninja's twin what it would do, in a throwaway view of the files. */
#pragma once

#include "node/predict/ancestry.h"

/* Sends each compile to `fd` as a framed invocation. Call it in a process that exits afterwards.
 * Where there can be no such view, nothing is run. */
void dry_run_predict(const struct build_tool *tool, int fd);
