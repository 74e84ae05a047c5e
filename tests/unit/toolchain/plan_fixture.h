/* A scratch directory with a home in it, and plans made there with the real compilers. */
#pragma once

#include "toolchain/compiler/plan.h"

/* For cmocka. The home is "home", and commands start in "work", which holds a.c. */
int plan_fixture_setup(void **state);
int plan_fixture_teardown(void **state);
#define PLAN_TEST(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, plan_fixture_setup, plan_fixture_teardown)

/* Runs a shell script in the scratch directory. `put FILE...` creates files and their directories.
 */
void plan_fixture_shell(const char *script);
/* Skips the test unless the program is on PATH. */
void plan_fixture_need(const char *program);
/* `line` is "[NAME=VALUE...] PROGRAM ARGUMENT...", split at spaces, where '%' stands for the
 * scratch directory. The plan lasts until the next one is made. */
const struct plan *plan_fixture_in(const char *cwd, const char *line);
const struct plan *plan_fixture_plan(const char *line); /* in "work" */
/* For `mesh run sh -c SCRIPT`. `variable` is NAME=VALUE, or NULL. */
const struct plan *plan_fixture_script(const char *cwd, const char *variable, const char *script);
/* Fails the test unless the command may run remotely. */
const struct plan *plan_fixture_remote(const char *cwd, const char *line);

/* Paths are absolute or relative to the scratch directory. This one lasts until the next call. */
const char *plan_fixture_path(const char *path);
/* These ask the latest plan. */
enum disclosure plan_fixture_disclosure(const char *path);
bool plan_fixture_serves(const char *path);
bool plan_fixture_may_change(const char *path);
