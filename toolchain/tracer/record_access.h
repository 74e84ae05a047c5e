/* Turns the use of a path into a probe with a stamp, or into a flaw. */
#pragma once

#include "toolchain/preload/access_hooks.h"
#include "toolchain/tracer/tracer.h"

/* Before a call that changes nothing goes on. NULL if the path is left out of the trace. */
struct path_access *record_access(struct tracer *tracer, const char *path, unsigned uses);
/* The same for a call that the preloaded library has made and stamped. */
void record_access_buffered(struct tracer *tracer, const char *path, unsigned uses,
                            const struct stat_result *seen);
/* Before a directory's names are read; false if no probe opened it. */
bool record_access_listing(struct tracer *tracer, const struct stat *dir);

/* Before a path is created, truncated or removed. `follows` if a last link would be. */
void record_access_write(struct tracer *tracer, const char *path, unsigned uses, bool follows);
bool record_access_is_written(const struct tracer *tracer, const char *path);
bool record_access_is_written_file(const struct tracer *tracer, const struct stat *file);
