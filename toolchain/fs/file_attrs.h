/* What a generic task can learn of a file or directory beyond its kind, mode, size and time. */
#pragma once

#include <sys/stat.h>

#include "base/wire.h"

struct file_attrs {
    uint64_t device, inode;
    uint32_t uid, gid;
    uint32_t special_bits; /* setuid, setgid and sticky */
    uint32_t denied;       /* of R_OK, W_OK and X_OK, what the user may not do */
    bool has_attributes;   /* extended ones, besides a security label */
    bool has_holes;
};

/* `status` is the path's lstat. */
struct file_attrs file_attrs_of(const char *path, const struct stat *status);
bool file_attrs_equal(const struct file_attrs *a, const struct file_attrs *b);
/* As an array without keys, since every fact has them. */
void file_attrs_write(const struct file_attrs *attrs, struct wire_out *array);
struct file_attrs file_attrs_read(const wire_value *array);
