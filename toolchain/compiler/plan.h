/* Whether a compiler's command can run remotely, and what it needs there. */
#pragma once

#include "base/limits.h"
#include "toolchain/action/task.h"
#include "toolchain/compiler/compiler.h"
#include "toolchain/policy/access_policy.h"

enum plan_placement {
    PLACE_ANYWHERE,
    PLACE_PROBE, /* a configure test: locally, unless the cache has its result, or its failure */
    PLACE_LOCAL, /* when a core is free */
    PLACE_LOCAL_NOW, /* it is trivial, or may wait on another command: never queue it */
};

enum product {
    PRODUCT_OBJECT,      /* or assembly */
    PRODUCT_PRECOMPILED, /* a precompiled header, or what may make a module */
    PRODUCT_SCAN,        /* a list of the modules that a source needs */
    PRODUCT_LINK,        /* perhaps of sources that are compiled first */
    PRODUCT_PARTITION,   /* an object from one of the temporary files of gcc's LTO */
};

struct link_plan {
    struct strings inputs;   /* objects, scripts, and the libraries found in named directories */
    uint64_t bytes;          /* of those */
    char linker[LIMIT_NAME]; /* as -fuse-ld= names it, or empty */
    bool uses_lto;
    bool is_forced;       /* by MESH_LINK=remote */
    bool seeks_jobserver; /* gcc's LTO would look for make's, which is not sent */
};

/* Past `reason`, the fields are set only if plan_is_whole. Paths are absolute but spelled as the
 * command spells them, symlinks and ".." included. */
struct plan {
    enum plan_placement placement;
    char reason[LIMIT_REASON]; /* why it runs locally */

    struct strings env;      /* NAME=VALUE of the variables that are sent */
    struct strings withheld; /* the names of those that are not */
    enum product product;
    struct strings sources;      /* a link may have none */
    struct strings inputs;       /* other files named: response files, -include, plugins... */
    struct strings outputs;      /* those known beforehand: objects, dependency files */
    struct strings include_dirs; /* named by options and variables, in search order */
    char *root; /* the first source's project, else the working directory, even if that is "/" */
    /* Kbuild's for one probe's output: clean, and named after a process. NULL for any other. */
    char *scratch_dir;
    enum compiler_family family;
    bool runs_other_code; /* plugins, other passes, or a specs file that is not plain */
    struct strings specs; /* as named. Only the result shows where the driver found them. */
    bool is_cxx, is_fortran;
    bool needs_same_cpu;  /* -march=native and its kin */
    bool clock_is_fixed;  /* SOURCE_DATE_EPOCH is set, and this compiler obeys it */
    bool stamps_modules;  /* gcc reads the clock to note in a module when it was made */
    bool may_name_inodes; /* as clang does in the symbols of OpenMP target regions */
    struct link_plan link;
    struct access_policy *policy;
    char *name; /* for plan_name; NULL if a source or an output names it well enough */

    /* How its result is checked. */
    bool is_repeatable;      /* it is safe to run again, and should then give the same bytes */
    bool reads_any_variable; /* so any file that it reads may ask for one that is withheld */
    bool writes_freely;      /* in its project, where it may make symlinks and move things too */
    bool accepts_failure;    /* else a failure on a peer is confirmed locally */
};

/* Remembers what it learns of compilers and projects. */
struct planner;

struct planner *planner_new(void);
void planner_free(struct planner *planner);

/* `task` has the wrapper's whole environment. Reads the disk but runs nothing. */
void plan_make(struct planner *planner, const struct task *task, struct plan *plan);
static inline bool plan_is_whole(const struct plan *plan)
{
    return plan->placement <= PLACE_PROBE;
}

/* Precompiled files hold times and real paths, and the cache does not suit a real link's size. */
static inline bool plan_caches_product(const struct plan *plan)
{
    return plan->placement == PLACE_PROBE ? plan->product != PRODUCT_PRECOMPILED
                                          : plan->product == PRODUCT_OBJECT;
}

/* What the task is known by: a link's output, else the first source. */
const char *plan_name(const struct plan *plan);
/* Adds the names that a generic task's plan would withhold from `env`, a list of NAME=VALUE. */
void env_secrets_withheld(const struct strings *env, struct strings *names);
/* Keeps the placement and the reason. */
void plan_free(struct plan *plan);

/* For the code that makes plans. The first reason stands, unless a later one has the stronger
 * placement. */
void plan_run_locally(struct plan *plan, enum plan_placement placement, const char *format, ...)
    PRINTF_LIKE(3, 4);
/* Has it run locally if its words use a variable that the plan withholds. */
void plan_judge_secrets(const struct task *task, struct plan *plan);
/* Its one source is the program, and its inputs are the files that it names. It is of no family,
 * and is named by a hash of its directory and words. */
void plan_generic(struct project_cache *projects, const struct task *task, struct plan *plan);
