/* The inside of a scope, for the code that builds one. All paths are clean and free of links. */
#pragma once

#include "base/str.h"
#include "toolchain/policy/access_policy.h"
#include "toolchain/policy/named_files.h"

/* What is served at or below a path. No grant reaches a dot-path below its own. */
enum reach {
    REACH_ALL,
    REACH_INPUTS,    /* listings, sources, headers, and what those or the command name or imply */
    REACH_SOURCES,   /* sources and headers; no listings */
    REACH_TOOLS,     /* shared libraries, assemblers, linkers and objcopy; no listings */
    REACH_LIBRARIES, /* objects, libraries and linker scripts; no listings */
};

struct grant {
    char *path;
    enum reach reach;
    bool is_toolchain;
};

struct scope {
    VEC(struct grant) grants;
    struct strings homes;
    struct strings secrets;        /* directories that no grant opens */
    struct strings own;            /* the user's work, where that lies in a system directory */
    struct references *references; /* NULL for a general command */
    bool reads_libraries;          /* it links, or loads code of the user's own */

    struct strings writable;   /* with all below them, but for dot-paths */
    struct strings outputs;    /* these may end in a link */
    struct strings side_stems; /* a side file is one of these and a suffix that `wishes` allows */
    unsigned wishes;
    char *module_dir;      /* gcc's gcm.cache, where any module may be written; or NULL */
    struct strings inputs; /* never changed, whatever they are called */
};

void scope_grant(struct scope *scope, const char *path, enum reach reach, bool is_toolchain);
/* Marks a project or a source, so that it is not taken for part of the system. */
void scope_own(struct scope *scope, const char *path);
/* Whether a directory holds more than one project's files: a home, a directory above one, /tmp...
 */
bool scope_is_broad(const struct scope *scope, const char *dir);
void scope_free(struct scope *scope);
