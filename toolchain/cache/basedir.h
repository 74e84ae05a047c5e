/* Whether a cache key holds the project's directory or is portable, as with ccache's base_dir. */
#pragma once

#include "toolchain/cache/key.h"

struct basedir {
    const struct task *task;
    const struct cache_params *params;
    struct cache_args args;
    const char *pwd; /* PWD, if the result may name it; else NULL */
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

/* Of a NAME=VALUE: whether a key holds it, and whether it only shapes messages. */
bool basedir_is_keyed(const char *entry);
bool basedir_is_for_display(const char *entry);
/* Whether the key holds a variable that is not known to be portable. */
bool basedir_has_unknown_variable(const struct task *task);
/* Whether every byte of the root stands for itself in a dependency file or a line marker. */
bool basedir_root_is_plain(const struct basedir *basedir);

/* In key.c, for both kinds of key, after all judging. The first adds all but the arguments. */
void key_hash_start(const struct basedir *basedir, const char *tag, struct hasher *hasher);
void key_hash_value(const struct basedir *basedir, const struct cache_arg *arg,
                    struct hasher *hasher);
struct cache_key key_finish(const struct basedir *basedir, struct hasher *hasher);
void key_hash_number(struct hasher *hasher, uint64_t number);
