/* A manifest lists the paths that a run used. What they lead to now, hashed, is the key that
 * unlocks its result: so a result is found, and opens, only where every input is the same. */
#pragma once

#include "toolchain/action/result.h"
#include "toolchain/cache/fs_view.h"

#define MANIFEST_VERSION 1

/* What else the result depends on. The numbers are stored. */
enum manifest_flag {
    BOUND_TO_DIR = 1,
    BOUND_TO_DISPLAY = 2, /* it has messages */
    BOUND_TO_TIMES = 4,   /* of the files; for rustc, only of its data files */
    MESSAGES_NAME_ROOT = 8,
};

/* What an entry's text is. The numbers are stored. */
enum path_base {
    BASE_SCRATCH, /* what follows a probe's scratch directory */
    BASE_NONE,
    BASE_ROOT,   /* what follows the project's directory */
    BASE_SEARCH, /* a program's name, to be looked for along PATH */
    /* A variable's name. With ACCESS_STAT its value counts as a path; with ACCESS_LIST there is no
     * name, and all variables count. */
    BASE_VARIABLE,
    BASE_MAPPED, /* and up: what follows the directory of that number; see path_maps.h */
};

/* Besides ACCESS_WRITE, on an output: a dependency file that names the project's directory. */
#define OUTPUT_NAMES_ROOT 64

struct manifest_entry {
    enum path_base base;
    unsigned uses;
    const char *text;
};

/* Zero it to start. The outputs come last, in the order of the result's changes. */
struct manifest {
    unsigned flags;
    struct buf entries; /* each a base, its uses, its text and a NUL */
};

void manifest_add(struct manifest *manifest, struct manifest_entry entry);
/* Start with `*at` 0. */
bool manifest_next(const struct manifest *manifest, size_t *at, struct manifest_entry *entry);
void manifest_free(struct manifest *manifest);

/* For a cpp key, `preprocessing` is the access log of the run that gave its key; else NULL. Free
 * the manifest even after a failure. */
int manifest_build(const struct fs_view *view, const struct access_log *accesses,
                   const struct access_log *preprocessing, const struct result *result,
                   struct manifest *manifest, struct err *err);

/* Both append. */
void manifest_write(const struct manifest *manifest, struct buf *out);
int manifest_read(struct manifest *manifest, struct span bytes, struct err *err);

/* Where a manifest's outputs go for one task. Zero it to start. */
struct manifest_match {
    struct hash inputs_digest;
    unsigned flags;
    struct strings maps; /* see path_maps.h */
    struct strings outputs;
    VEC(bool) names_root; /* for each */
};

/* Looks at every path. False if one cannot be checked; free the match either way. */
bool manifest_check(const struct manifest *manifest, const struct fs_view *view,
                    struct manifest_match *match);
void manifest_match_free(struct manifest_match *match);

/* Where a file made at `path` would be, for free(); or NULL. */
char *manifest_place_of(const struct fs_view *view, const char *path);
/* Whether `path` is what a search for a program along the task's PATH might try. */
bool task_searches_for(const struct task *task, const char *path);
/* Whether the task names a directory above `path`, so that it may come to the path from there. */
bool task_leads_to(const struct task *task, const char *path);
