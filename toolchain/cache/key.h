/* Computes the cache key: the direct one in key.c, that of preprocessor mode in key_cpp.c. Nothing
 * here touches the disk, so that an origin and a lender each work it out for themselves. A task has
 * only the variables that are sent. */
#pragma once

#include "toolchain/action/task.h"
#include "toolchain/cache/cache_params.h"

struct cache_key {
    struct hash key;
    /* The key does not hold the project's directory, only the working directory's place in it:
     * nothing in the command makes the result depend on where the project is. */
    bool is_portable;
    /* Besides, the command maps that directory away with -ffile-prefix-map. It may then name paths
     * inside it, which come out in dependency files and messages alone. */
    bool maps_root;
};

/* The key leaves out PATH, HOME, the umask and all that cache_key_hash_display covers; and PWD,
 * unless it may be a symlink to the working directory that the result would name. */
struct cache_key cache_key_direct(const struct task *task, const struct cache_params *params);
/* That function's answer for rustc. */
struct cache_key cache_key_rustc(const struct task *task, const struct cache_params *params);
/* Adds what only shapes messages: the terminals, and the variables for colour and width. */
void cache_key_hash_display(const struct task *task, struct hasher *hasher);

/* The command that only preprocesses, to stdout, and writes no file. False if this task can have no
 * cpp key. */
bool cache_key_cpp_command(const struct task *task, const struct cache_params *params,
                           struct strings *argv);
/* From that command's output: a key that is the same for commands that differ only in macros that
 * nothing uses, in include directories that supply nothing, and in how options are
 * spelled. It is good only together with a check that the files read are the same. False if there
 * is no such key. */
bool cache_key_cpp(const struct task *task, const struct cache_params *params, struct span out,
                   struct span errors, struct cache_key *cpp_key);
/* Whether a result with these messages may be stored under a cpp key. A few depend on what that key
 * leaves out. */
bool cache_key_cpp_covers(struct span messages);
