/* MESH_REPRODUCIBLE=1: makes a compile's bytes independent of its directory and of the clock. */
#pragma once

/* Returns the command to run in place of `argv`, and sets this process's variables to suit.
 * `program` is what argv[0] was found as. Anything but gcc or clang with a source is left alone,
 * and a compiler that lacks -ffile-prefix-map keeps its arguments.
 * The command lasts until the next call. */
char **reproducible_apply(const char *program, char **argv);
