/* What GNU make tells its children in MAKEFLAGS. `flags` is NULL if that is unset. */
#pragma once

#include "base/str.h"

/* Adds the options, with their backslashes, and returns the rest: " -- " and variables, or "". */
const char *makeflags_split(const char *flags, struct strings *options);
/* The job server that counts, for free(): "R,W" for a pipe, "fifo:PATH", or NULL. */
char *makeflags_job_server(const char *flags);
/* The same flags with no -j and no job server, for free(). */
char *makeflags_without_jobs(const char *flags);
