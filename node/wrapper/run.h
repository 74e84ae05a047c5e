/* Any command on a peer: `mesh run`, and a recipe of make's. */
#pragma once

#include "node/wrapper/submit.h"

int run_main(int argc, char **argv);
/* Has the command run exactly once, on a peer or here, and returns its exit status, if the
 * process has not become it. */
int run_generic(const char *path, char **argv, const struct run_options *options);
