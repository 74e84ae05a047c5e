/* The compilers that mesh knows, behind one interface. To add one, give it a family and a
 * struct compiler_ops, and list that in compiler.c. The gcc_* files are those of gcc and clang. */
#pragma once

#include "base/hashmap.h"
#include "toolchain/compiler/cache_args.h"

struct plan;
struct project_cache;
struct task;

/* The numbers are hashed into keys. */
enum compiler_family {
    COMPILER_UNKNOWN, /* a script, a wrapper or anything else: it may read any variable */
    COMPILER_GCC,
    COMPILER_CLANG,
    COMPILER_FAMILY_COUNT,
};

struct compiler {
    enum compiler_family family;
    bool uses_glibc; /* dynamically, so that it looks for a time-zone file whatever TZ says */
    bool obeys_source_date_epoch;
    bool has_file_prefix_map;      /* as gcc has from version 8, and clang from 10 */
    bool names_temps_after_output; /* as gcc does from version 11 */
    bool defaults_to_native_cpu;
    bool is_clang_scanner; /* clang-scan-deps, which is of no family */
};

struct compiler_ops {
    /* Recognises the program by its content, without running it. */
    bool (*identify)(int fd, struct compiler *compiler);
    /* Parses the command and fills in the plan, or calls plan_run_locally. */
    void (*plan)(struct project_cache *projects, const struct task *task, struct compiler compiler,
                 struct plan *plan);
    /* For the cache key. End with args_free. */
    void (*classify_args)(const struct strings *argv, struct cache_args *args);
    /* Whether the command asks for an output with the time in it, which no trace would show. */
    bool (*stamps_time)(const struct strings *argv);
};

/* A program of no known family is taken to have gcc's options. */
const struct compiler_ops *compiler_ops_of(enum compiler_family family);

/* Zero it to start. */
struct compiler_cache {
    struct hashmap by_signature;
};

struct compiler compiler_identify(struct compiler_cache *cache, const char *path);
void compiler_cache_free(struct compiler_cache *cache);

/* Cheap guesses from `argv` alone, for logs and predictions. They read no response file. */
const char *command_source(char **argv); /* or NULL */
const char *command_output(char **argv); /* or "" */
/* Whether it compiles, rather than only preprocesses or links. */
bool command_compiles(char **argv);
/* Whether a text names __DATE__, __TIME__ or __TIMESTAMP__. */
bool source_mentions_clock(struct span text);
