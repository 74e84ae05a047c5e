/* The files that a compile's words and sources name: by #include, #embed, __has_include, .incbin
 * and their kin, by Fortran's INCLUDE, directly or through macros. A name that is only in a comment
 * or an ordinary string does not count. Conditions are ignored. What is missed is not served, so
 * the compile runs locally. */
#pragma once

#include "base/hashmap.h"
#include "base/str.h"

/* Zero it to start. Paths are absolute, and may have symlinks. */
struct named_files {
    char *cwd;
    struct strings roots;       /* the sources, and other files that the command names */
    struct strings dirs;        /* searched for a name, besides its file's own and the cwd */
    struct strings definitions; /* NAME=VALUE, from -D */
    struct strings words;       /* of the command, any of which may be a file's name */
    bool is_fortran;

    bool is_scanned;
    struct hashmap found; /* clean paths without symlinks */
};

/* `path` is clean and has no symlinks. The first call reads the sources, and whatever they lead to
 * that `may_read` allows. Most compiles use only headers, and never need that. */
bool named_files_contain(struct named_files *named, const char *path,
                         bool (*may_read)(const void *context, const char *path),
                         const void *context);
void named_files_free(struct named_files *named);
