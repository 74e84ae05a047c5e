/* The directories that rustc's --remap-path-prefix keeps out of a result, in the command's order. A
 * cache key and a manifest name a path below one by its number, so that they hold for a user whose
 * directories are elsewhere. */
#pragma once

#include "toolchain/action/task.h"

#define PATH_MAPS_MOST 16

/* Adds none unless all are plain and apply to every output. */
void path_maps_of(const struct task *task, struct strings *maps);
/* The number of the map that applies to `path`, or -1. `rest` gets what follows its directory. */
int path_maps_find(const struct strings *maps, const char *path, const char **rest);
bool path_maps_are_named(const struct strings *maps, struct span text);
/* Appends a dependency file, or else messages, as rustc would have written them with the other
 * directories. False unless it is certain of every byte. */
bool path_maps_relocate(struct span text, bool is_file, const struct strings *from,
                        const struct strings *to, struct buf *out);
