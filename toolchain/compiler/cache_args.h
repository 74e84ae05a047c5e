/* A command line, read for what each word means to the cache. Unlike command_parse, this reads no
 * file, and understands only what it lists. */
#pragma once

#include "base/str.h"
#include "toolchain/policy/language.h"

enum arg_kind {
    ARG_UNKNOWN,
    ARG_PLAIN, /* harmless, as long as it does not hold the project's directory */
    ARG_DEBUG,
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
    bool has_assembly, has_cxx;
};

void args_read(struct cache_args *args, const struct strings *argv);
/* `name` is NULL for any. */
bool args_have(const struct cache_args *args, enum arg_kind kind, const char *name);
bool arg_names_module_map(const struct cache_arg *arg);
bool arg_is_path(const struct cache_arg *arg);
void args_free(struct cache_args *args);
