/* Which of the two hooks reaches a program. The preloaded library shares this file, so it uses
 * nothing but libc and never allocates. */
#pragma once

enum hook_kind {
    /* It gets neither: it might object to the library, and is not known to start compilers. */
    HOOK_NONE,
    HOOK_LIBRARY,
    /* It starts programs without our C library: it is static, Go's, or has another loader. */
    HOOK_SYMLINKS,
    /* It is mesh, which needs only its own variables. */
    HOOK_VARIABLES,
};

/* Judges by the file's contents, and a script by its interpreter's. */
enum hook_kind preload_filter_choose(const char *path);
