/* Turns the use of a path into a probe with a stamp, or into a flaw. */
#pragma once

#include "toolchain/preload/access_hooks.h"
#include "toolchain/tracer/tracer.h"

/* Before a call that changes nothing goes on. NULL if the path is left out of the trace. */
struct probe *probes_look(struct witness *witness, const char *path, unsigned uses);
/* The same for a call that the preloaded library has made and stamped. */
void probes_adopt(struct witness *witness, const char *path, unsigned uses,
                  const struct sighting *seen);
/* Before a directory's names are read; false if no probe opened it. */
bool probes_list(struct witness *witness, const struct stat *dir);

/* Before a path is created, truncated or removed. `follows` if a last link would be. */
void probes_write(struct witness *witness, const char *path, unsigned uses, bool follows);
bool probes_is_written(const struct witness *witness, const char *path);
bool probes_is_written_file(const struct witness *witness, const struct stat *file);
