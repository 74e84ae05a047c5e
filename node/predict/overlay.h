/* A throwaway view of this PC for a dry run, which may do anything that its makefile says. Files
 * look as they are, and what is written to them is lost. There is no other process, no network,
 * socket, IPC or key ring, no terminal, and no device but the likes of /dev/null. */
#pragma once

#include "base/err.h"

/* Forks, and returns in the child alone, which is process 1 there and has `cwd` for its directory.
 * All of it ends when that or the parent does. Close other descriptors first. After a failure,
 * exit. */
int overlay_enter(const char *cwd, struct err *err);
