/* The arguments of `mesh up`. */
#pragma once

#include "node/host/settings.h"

/* argv[0] is "up". Leaves the join code to be checked by the room. */
int up_flags_parse(struct settings *settings, int argc, char **argv, struct err *err);
