/* Finds the make or ninja that started a compile, by what /proc says of its ancestors. */
#pragma once

#include <sys/types.h>

#include "base/str.h"

#define ANCESTRY_TOOLS 2

/* A running one, as it was started. Owns its strings. */
struct build_tool {
    pid_t pid; /* 0 if there is none */
    bool is_ninja;
    char *program, *cwd; /* the directory is the one that it is in now */
    struct strings argv, env;
    uint64_t started_ms; /* by CLOCK_BOOTTIME */
    uint32_t jobs;       /* UINT32_MAX for no limit, or one that it chose itself */
};

/* Looks from `pid` up to `top`. The first tool is the outermost whose dry run would reach that
 * process, and the second the innermost, if that is another. Both start out zeroed. */
void ancestry_find_tools(pid_t pid, pid_t top, struct build_tool tools[ANCESTRY_TOOLS]);
void build_tool_free(struct build_tool *tool);
