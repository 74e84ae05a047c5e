/* How long ctest or `meson test` lets a test run. Neither tells the test, so this reads the
 * runner's arguments and the files that declare its tests. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* `runner` is "ctest" or "meson", `pid` its process, and `argv` a command that it has started.
 * Returns milliseconds, TASK_NO_TIMEOUT, or 0 if the command is no ordinary test. */
uint32_t test_timeout_find(const char *runner, pid_t pid, char **argv);
