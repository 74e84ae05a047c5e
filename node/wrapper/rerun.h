/* Running a generic command locally after a run on a peer has shown output or taken input. */
#pragma once

#include "node/wrapper/child.h"
#include "node/wrapper/streams.h"

/* False if the command can have the real streams. */
bool rerun_is_needed(const struct streams *streams);
/* Runs it to its end, between pipes that give it the same input and skip the same output. */
int rerun_run(struct streams *streams, const char *path, char **argv, struct child *child,
              struct err *err);
