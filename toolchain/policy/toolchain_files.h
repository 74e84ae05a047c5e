/* The files of a toolchain that lie outside the compiler's prefix, as under Spack, Homebrew or
 * Stow: the assembler and linker, the libraries that its programs load, and the targets of its
 * symlinks. Each file counts alone, never its directory. What is missed is not served, so the
 * compile runs locally. */
#pragma once

#include <sys/stat.h>

#include "base/str.h"

struct access_policy;

/* Zero it to start. Paths are absolute, and may have symlinks. */
struct toolchain_files {
    struct strings drivers;
    struct strings tool_dirs;    /* searched for an assembler or a linker before PATH is */
    struct strings library_dirs; /* LD_LIBRARY_PATH */
    char *search_path;           /* PATH, or NULL */
};

/* `path` is clean and has no symlinks, and `status` is its own. What is found is trusted for a
 * while, since a build asks the same of every compile. */
bool toolchain_files_contain(const struct access_policy *policy, const char *path,
                             const struct stat *status);
/* Whether it is a driver, one of its passes or a library of theirs, whose variables are known. An
 * assembler that is found along PATH may be anything. */
bool toolchain_files_is_compiler(const struct access_policy *policy, const char *path);
void toolchain_files_free(struct toolchain_files *files);
