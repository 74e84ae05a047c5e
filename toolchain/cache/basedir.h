/* What ties a command to its project's directory, and the parts that exact and loose keys share. */
#pragma once

#include "toolchain/cache/key.h"

struct basedir {
    const struct task *task;
    const struct cache_params *params;
    struct cache_args args;
    bool has_map;    /* -ffile-prefix-map=ROOT=... */
    bool names_root; /* a path that was judged lies inside the root */
    bool is_tied;    /* something that was judged rules out a portable key */
};

/* Judges the program, the working directory, the variables and the options as a whole. */
void basedir_start(struct basedir *basedir, const struct task *task,
                   const struct cache_params *params);
void basedir_free(struct basedir *basedir);

void basedir_judge_arg(struct basedir *basedir, const struct cache_arg *arg);
/* True if `path` begins with the root, and the key may leave that out. */
bool basedir_judge_path(struct basedir *basedir, const char *path);
/* Whether clang may put a path into a lambda's name, where the map does not reach and a program can
 * measure or hash it. Ask when all paths have been judged. */
bool basedir_may_name_lambdas(const struct basedir *basedir);
/* Likewise once every path has been judged. */
bool basedir_sanitizer_names_root(const struct basedir *basedir);

/* These come after all judging. The first adds everything but the words. */
void basedir_hash_start(const struct basedir *basedir, const char *tag, struct hasher *hasher);
void basedir_hash_value(const struct basedir *basedir, const struct cache_arg *arg,
                        struct hasher *hasher);
struct cache_key basedir_finish(const struct basedir *basedir, struct hasher *hasher);

/* Whether the key holds a variable that is not known to be portable. */
bool basedir_has_unknown_variable(const struct task *task);
/* Adds the variables for display alone, or else those that a key holds. */
void basedir_hash_variables(const struct task *task, bool for_display, struct hasher *hasher);
void basedir_hash_number(struct hasher *hasher, uint64_t number);
/* Whether every byte of the root stands for itself in a dependency file or a line marker. */
bool basedir_root_is_plain(const struct basedir *basedir);
