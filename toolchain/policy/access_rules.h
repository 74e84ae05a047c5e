/* The inside of an access policy, for the code that builds one. All paths are clean and free of
 * symlinks. */
#pragma once

#include "base/hashmap.h"
#include "base/str.h"
#include "toolchain/policy/access_policy.h"
#include "toolchain/policy/named_files.h"
#include "toolchain/policy/toolchain_files.h"

/* What is served at or below a path. No rule reaches a dot-path below its own. */
enum rule_kind {
    ALLOW_ALL,
    ALLOW_INPUTS,    /* listings, sources, headers, and what those or the command name or imply */
    ALLOW_SOURCES,   /* sources and headers; no listings */
    ALLOW_TOOLS,     /* shared libraries, assemblers, linkers and objcopy; no listings */
    ALLOW_LIBRARIES, /* objects, libraries and linker scripts; no listings */
};

struct access_rule {
    struct access_rule *next; /* for the same path */
    enum rule_kind kind;
    bool is_toolchain;
    char path[];
};

/* The other projects whose sources a compile's own may name. */
enum other_projects {
    OTHER_PROJECTS_NONE,
    OTHER_PROJECTS_VERSIONED,
    OTHER_PROJECTS_ALL,
};

struct access_policy {
    struct hashmap rules; /* by path, since a command may name thousands of directories */
    struct strings homes;
    struct strings secrets;    /* directories that no rule opens */
    struct strings own;        /* the user's work, where that lies in a system directory */
    struct named_files *named; /* NULL for a generic command */
    struct toolchain_files toolchain;
    enum other_projects other_projects;
    bool reads_libraries;     /* it links, or loads code of the user's own */
    bool reads_tidy_settings; /* .clang-tidy counts as an input, though it is a dot-path */

    struct strings writable;   /* with all below them, but for dot-paths */
    struct strings outputs;    /* these may end in a symlink */
    struct strings side_stems; /* a side file is one of these and a suffix that passes */
    bool (*is_side_suffix)(unsigned side_flags, const char *suffix);
    unsigned side_flags;
    char *module_dir;         /* gcc's gcm.cache, where any module may be written; or NULL */
    char *fortran_module_dir; /* the same for gfortran; NULL unless it compiles Fortran */
    struct strings inputs;    /* never changed, whatever they are called */
};

void access_allow(struct access_policy *policy, const char *path, enum rule_kind kind,
                  bool is_toolchain);
/* Marks a project or a source, so that it is not taken for part of the system. */
void access_mark_own(struct access_policy *policy, const char *path);
/* Whether a directory holds more than one project's files: a home, one above that, /tmp... */
bool access_is_broad(const struct access_policy *policy, const char *dir);
void access_policy_free(struct access_policy *policy);
