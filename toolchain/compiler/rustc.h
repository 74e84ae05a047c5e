/* What mesh knows of rustc: its options, and its messages to cargo. */
#pragma once

#include "toolchain/compiler/plan.h"

/* Sent in place of the variables that look like secrets: their names, with spaces between. A
 * sandbox and the cache can then tell one that is withheld from one that is unset. */
#define RUSTC_WITHHELD "MESH_WITHHELD"

extern const struct compiler_ops rustc_ops;

/* An option with its value, or an operand. It borrows from the command. */
struct rustc_arg {
    const char *name;  /* the same for every spelling; empty for an operand, NULL if unknown */
    const char *value; /* or empty */
    const char *path;  /* the end of the value, if that names a file or a directory; else NULL */
};

/* Start with `*at` 0. False at the end. */
bool rustc_next_arg(char *const *argv, size_t *at, struct rustc_arg *arg);
bool rustc_arg_is(const struct rustc_arg *arg, const char *name);
/* The last value of that option that starts with `prefix`, less the prefix; or NULL. */
const char *rustc_option(char *const *argv, const char *name, const char *prefix);
/* The first operand, or NULL. */
const char *rustc_source(char *const *argv);
/* Whether it goes on to generate code after its .rmeta file. */
bool rustc_emits_link(char *const *argv);
/* Adds the directories of `-L dependency=`. rustc lists them only to find crates whose hashes it
 * knows already, so their other names cannot reach a result. */
void rustc_dependency_dirs(char *const *argv, struct strings *dirs);

/* Whether a file of that name is neither source, crate, manifest nor part of the system. */
bool rustc_is_data_file(const char *path);
bool rustc_is_named(const char *program);
/* Whether RUSTC_WITHHELD in `env` has that name. */
bool rustc_withholds(const struct strings *env, const char *name);
/* The line of `messages` that tells cargo of the .rmeta file; empty if there is none. */
struct span rustc_metadata_notice(struct span messages);
/* Whether a line of its messages only tells cargo of a file. */
bool rustc_is_notice(const char *line);

/* For --reproducible: adds the --remap-path-prefix options that the command lacks. */
void rustc_path_maps(const struct task *task, struct strings *options);
