/* Which of the two hooks reaches a program. The preloaded library shares this file, so it uses
 * nothing but libc and never allocates. */
#pragma once

enum reach {
    /* It gets neither: it might object to the library, and is not known to start compilers. */
    REACH_NONE,
    REACH_LIBRARY,
    /* It starts programs without our C library: it is static, Go's, or has another loader. */
    REACH_LINKS,
};

/* Judges by the file's contents, and a script by its interpreter's. */
enum reach reach_of(const char *path);
