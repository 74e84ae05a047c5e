/* The compile that must give the same bytes at the origin and on a lender. Its files lie in the
 * mapping's probe directory, on the origin's disk, and it runs in "/". */
#pragma once

#include "toolchain/cross/cross_spec.h"

#define PROBE_LARGEST_OUTPUT (16 * MIB)

enum probe_file {
    PROBE_SOURCE,
    PROBE_OBJECT,
    PROBE_DEPENDENCIES,
    PROBE_MESSAGES, /* stdout and stderr together */
    PROBE_FILE_COUNT,
};

extern const char probe_source[];

/* The caller frees it. */
char *probe_path(const struct mapping *mapping, enum probe_file file);
void probe_command(const struct mapping *mapping, const char *name, struct strings *argv);
/* Takes a descriptor for each file but the source, and closes them. */
int probe_digest(const int fds[PROBE_FILE_COUNT], struct hash *digest, struct err *err);
