/* The arguments of `mesh up`. */
#pragma once

#include "node/config/config.h"

/* argv[0] is "up". Readies a zeroed `config` for config_load, and leaves the join code in argv[1],
 * unchecked. */
int up_flags_parse(struct config *config, bool *only_checks, int argc, char **argv,
                   struct err *err);
