/* The few paths in /dev, /proc and /sys that a general task may use without going home. */
#pragma once

#include "toolchain/sandbox/trap.h"

/* The descriptor that a path such as /dev/stderr or /dev/fd/63 stands for, or -1. */
int pseudo_fs_descriptor(const char *path);
/* Whether libraries look for this as they start, and do as well without it. */
bool pseudo_fs_lacks(const char *path);
/* False if the path is none of these; else the open has been dealt with. */
bool pseudo_fs_open(struct trap *trap, const char *path, int flags);
