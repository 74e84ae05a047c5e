/* What ties a command to its project's directory, and the parts that exact and loose keys share. */
#pragma once

#include "toolchain/cache/args.h"
#include "toolchain/cache/key.h"

struct footing {
    const struct task *task;
    const struct terms *terms;
    struct words words;
    bool has_map;    /* -ffile-prefix-map=ROOT=... */
    bool names_root; /* a path that was judged lies inside the root */
    bool is_tied;    /* something that was judged rules out a portable key */
};

/* Judges the program, the working directory, the variables and the options as a whole. */
void footing_start(struct footing *footing, const struct task *task, const struct terms *terms);
void footing_free(struct footing *footing);

void footing_judge_word(struct footing *footing, const struct word *word);
/* True if `path` begins with the root, and the key may leave that out. */
bool footing_judge_path(struct footing *footing, const char *path);
/* Whether clang may put a path into a lambda's name, where the map does not reach and a program can
 * measure or hash it. Ask when all paths have been judged. */
bool footing_may_name_lambdas(const struct footing *footing);
/* Likewise once every path has been judged. */
bool footing_sanitizer_names_root(const struct footing *footing);

/* These come after all judging. The first adds everything but the words. */
void footing_hash_start(const struct footing *footing, const char *tag, struct hasher *hasher);
void footing_hash_value(const struct footing *footing, const struct word *word,
                        struct hasher *hasher);
struct recipe footing_finish(const struct footing *footing, struct hasher *hasher);

/* Whether a key holds this NAME=VALUE. */
bool footing_is_keyed(const char *entry);
/* Adds the variables for display alone, or else those that a key holds. */
void footing_hash_variables(const struct task *task, bool for_display, struct hasher *hasher);
void footing_hash_number(struct hasher *hasher, uint64_t number);
/* Whether every byte of the root stands for itself in a dependency file or a line marker. */
bool footing_root_is_plain(const struct footing *footing);
