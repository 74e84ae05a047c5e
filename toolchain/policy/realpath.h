/* From a path as a command spells it to the place that it leads to. */
#pragma once

/* Both return a clean path for free(). `cwd` is clean and free of symlinks. What does not exist is
 * taken as spelled, and so is all of /proc, whose symlinks mean something else in every process. */
char *realpath_of(const char *cwd, const char *path);
/* Leaves a symlink in the last component alone. */
char *realpath_nofollow(const char *cwd, const char *path);

enum file_kind {
    FILE_ABSENT,
    FILE_REGULAR,
    FILE_STREAM, /* a pipe, socket or inherited descriptor: using it may wait on another process */
    FILE_OTHER,
};

/* What `path` leads to. Opens nothing. */
enum file_kind realpath_kind(const char *cwd, const char *path);
