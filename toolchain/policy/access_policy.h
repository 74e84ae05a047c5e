/* What a lender may learn of the origin's files, and change in them, for one task. Every path here
 * is clean, and has no symlink before its last component. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum disclosure {
    DISCLOSE_EXISTENCE, /* that it exists, its kind, and where a symlink points */
    DISCLOSE_METADATA,  /* a file's size, mode and time too: an output about to be replaced */
    DISCLOSE_CONTENT,   /* a file's bytes, or the names in a directory */
};

struct access_policy;

/* `status` is the path's lstat. */
enum disclosure access_disclosure(const struct access_policy *policy, const char *path,
                                  const struct stat *status);
/* Whether the task may create, overwrite, replace or unlink a file there. */
bool access_may_change(const struct access_policy *policy, const char *path);
/* Whether the path belongs to the system or to the compiler's own prefix. */
bool access_is_toolchain(const struct access_policy *policy, const char *path);

/* Whether the path lies in a system directory such as /usr. */
bool access_is_system_path(const char *path);
/* Whether, besides, every user of this PC can reach and read it, which makes it no secret. */
bool access_is_public(const char *path, const struct stat *status);
/* Whether, besides, it is in no home and no project of this task's, so that lenders may keep it for
 * other origins and pass it on. */
bool access_may_share(const struct access_policy *policy, const char *path,
                      const struct stat *status);
