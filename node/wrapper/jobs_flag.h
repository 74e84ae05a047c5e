/* Telling a build tool how many jobs to run. A serial build is never made parallel: its makefile
 * may rely on the order. */
#pragma once

#include "base/str.h"

/* The short options of make and ninja that take no value, and so can start a group like -kj4. */
#define SHORT_SWITCHES "BbdeikLmnpqRrSstvw"
#define JOBS_UNSET (-1)
#define JOBS_NO_LIMIT (-2)

/* Copies `argv` to `command`. A tool that is parallel by default, or make under --all-recipes, is
 * given the number that `ask_jobs` returns, unless the user chose one. True if the build may then
 * run more jobs than anybody chose for this PC, as it also may under a bare -j. */
bool jobs_flag_apply(char *const *argv, unsigned (*ask_jobs)(void), struct strings *command);
/* As many of `jobs` as `ulimit -n` and `-u` leave room for. */
unsigned jobs_flag_fit_limits(unsigned jobs);
/* The number of the last -j, JOBS_NO_LIMIT if that has none, or `jobs` if there is no -j. */
int64_t jobs_flag_read(char *const *words, int64_t jobs);
int64_t jobs_flag_read_makeflags(const char *flags, int64_t jobs);
