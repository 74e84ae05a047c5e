/* The files that a compile's words and sources name: by #include, #embed, __has_include, .incbin
 * and their kin, directly or through macros. A name that is only in a comment or an ordinary string
 * does not count. Conditions are ignored. What is missed is not served, so the compile goes home.
 */
#pragma once

#include "base/hashmap.h"
#include "base/str.h"

/* Zero it to start. Paths are absolute, and may have links. */
struct references {
    char *cwd;
    struct strings roots;       /* the sources, and other files that the command names */
    struct strings dirs;        /* searched for a name, besides its file's own and the cwd */
    struct strings definitions; /* NAME=VALUE, from -D */
    struct strings words;       /* of the command, any of which may be a file's name */

    bool is_scanned;
    struct table found; /* clean paths without links */
};

/* `path` is clean and has no links. The first call reads the sources, and whatever they lead to
 * that `may_read` allows. Most compiles use only headers, and never need that. */
bool references_contain(struct references *references, const char *path,
                        bool (*may_read)(const void *context, const char *path),
                        const void *context);
void references_free(struct references *references);
