/* Finds the compiles in a line of shell, as a dry run prints it. The line is cut down to its
 * control flow, variables and compiles, and a real shell expands those. So this is for a throwaway
 * view. */
#pragma once

#include "base/str.h"

/* Those that decide what a compile may send. They are followed where a makefile or a line sets
 * them. */
#define SHELL_LINE_VARIABLES "MESH MESH_CACHE MESH_ROOT"

/* Appends the script, which writes to descriptor 3. False if the line has no compile. */
bool shell_line_reduce(const char *line, struct buf *script);
/* Sends each compile to `fd` as a framed invocation. The line is given `variables`, as NAME=VALUE.
 * Changes this process's directory. */
void shell_line_predict(const char *line, const char *cwd, const struct strings *variables, int fd);
