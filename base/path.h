/* Paths as text. Nothing here touches the disk. */
#pragma once

#include <stdbool.h>

/* Bazel and Android's build give this as PWD, to keep the directory out of debug information. */
#define PATH_OWN_CWD "/proc/self/cwd"

/* The last component; borrowed from `path`. */
const char *path_name(const char *path);
/* The caller frees these. path_join returns `name` itself if that is absolute. */
char *path_parent(const char *path);
char *path_join(const char *dir, const char *name);
/* Whether `path` is `dir` or lies below it. Both are clean. */
bool path_is_within(const char *path, const char *dir);
/* Clean: absolute, with no empty, "." or ".." component and no slash at the end but for "/". */
bool path_is_clean(const char *path);
