/* The compilers that mesh knows, behind one interface. To add one, give it a family and a
 * struct compiler_ops, and list that in compiler.c. The gcc_* files are those of gcc and clang. */
#pragma once

#include "base/hashmap.h"
#include "base/str.h"
#include "toolchain/policy/language.h"

struct plan;
struct project_cache;
struct result;
struct task;

/* The numbers are hashed into keys. */
enum compiler_family {
    COMPILER_UNKNOWN, /* a script, a wrapper or anything else: it may read any variable */
    COMPILER_GCC,
    COMPILER_CLANG,
    COMPILER_CLANG_TIDY,
    COMPILER_RUSTC,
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

/* What an argument means to the cache key. Whatever is not known to be harmless is ARG_UNKNOWN. The
 * numbers are hashed into keys. */
enum arg_kind {
    ARG_UNKNOWN,
    /* Brings no path into a result but those that it spells, and uses macros and include
     * directories only as the preprocessor does. */
    ARG_PLAIN,
    ARG_DEBUG,     /* names the working directory */
    ARG_SANITIZER, /* records paths as they are spelled, whatever is mapped */
    ARG_STAGE,     /* -c, -S */
    ARG_PIPE,
    ARG_LANGUAGE,
    ARG_MACRO,
    ARG_MAP,          /* the value is OLD=NEW */
    ARG_MODULES,      /* what CMake adds to every C++20 compile, with modules or without */
    ARG_DEPENDENCIES, /* -MD, -MMD, -MP */
    /* The value of the rest is a path. */
    ARG_SOURCE,
    ARG_INCLUDES,
    ARG_SYSROOT,
    ARG_HEADER,
    ARG_OBJECT,
    ARG_DEPENDENCY_FILE,
    ARG_TARGET,
};

/* An option with its value, or an operand. It borrows from the command. */
struct cache_arg {
    enum arg_kind kind;
    const char *name;  /* the same for every spelling; empty for a source */
    const char *value; /* the end of argv[last], or empty */
    size_t first, last;
};

struct cache_args {
    VEC(struct cache_arg) list; /* all after argv[0] */
    size_t source_count;
    const struct language *language; /* of the last source; or NULL */
    bool has_assembly, has_cxx, has_fortran;
};

/* `name` is NULL for any. */
bool args_have(const struct cache_args *args, enum arg_kind kind, const char *name);
bool arg_is_path(const struct cache_arg *arg);
void args_free(struct cache_args *args);

struct compiler_ops {
    /* Recognises the program by its content, without running it. */
    bool (*identify)(int fd, struct compiler *compiler);
    /* Parses the command and fills in the plan, or calls plan_run_locally. */
    void (*plan)(struct project_cache *projects, const struct task *task, struct compiler compiler,
                 struct plan *plan);
    /* For the cache key. Reads no file. End with args_free. */
    void (*classify_args)(const struct strings *argv, struct cache_args *args);
    /* Whether the command asks for an output with the time in it, which no trace would show. */
    bool (*stamps_time)(const struct strings *argv);

    /* These may be NULL, for a compiler that does without the feature. */

    /* For --reproducible: the plan's root, for free(); NULL if the command takes no prefix map. */
    char *(*root_to_map)(const struct task *task);
    /* The first word that keeps a compile on this architecture, or NULL. */
    const char *(*needs_architecture)(const struct strings *argv);
    /* Whether a failure is plainly its verdict on the source, and so as good as a success. */
    bool (*fails_by_findings)(const struct result *result);
};

/* A program of no known family is taken to have gcc's options. */
const struct compiler_ops *compiler_ops_of(enum compiler_family family);
/* Whether it failed in a way that the machine may have caused. */
bool compiler_may_have_broken(enum compiler_family family, const struct result *result);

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
