/* What a general task can learn of a file or directory beyond its kind, mode, size and time. */
#pragma once

#include <sys/stat.h>

#include "base/wire.h"

struct traits {
    uint64_t device, inode;
    uint32_t uid, gid;
    uint32_t special_bits; /* setuid, setgid and sticky */
    uint32_t denied;       /* of R_OK, W_OK and X_OK, what the user may not do */
    bool has_attributes;   /* extended ones, besides a security label */
    bool has_holes;
};

/* `status` is the path's lstat. */
struct traits traits_of(const char *path, const struct stat *status);
bool traits_equal(const struct traits *a, const struct traits *b);
void traits_write(const struct traits *traits, struct wire_out *message);
struct traits traits_read(const wire_value *message);
