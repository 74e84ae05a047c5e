/* What a task's words and variables say about a path, as text. */
#pragma once

#include "toolchain/action/task.h"

/* Whether it names a directory above `path`, so that it may come to the path from there. */
bool mention_leads_to(const struct task *task, const char *path);
/* Whether `path` is what a search for a program along its PATH might try. */
bool mention_is_along_path(const struct task *task, const char *path);
/* Whether it asks for an output with the time in it, which compilers take without a trace. */
bool mention_asks_for_clock(const struct task *task);
