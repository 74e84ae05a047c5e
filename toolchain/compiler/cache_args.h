/* A command line, classified for the cache key. This reads no file, and whatever is not known to
 * be harmless is ARG_UNKNOWN. */
#pragma once

#include "base/str.h"
#include "toolchain/policy/language.h"

/* The numbers are hashed into keys. */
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
    bool has_assembly, has_cxx;
};

/* `name` is NULL for any. */
bool args_have(const struct cache_args *args, enum arg_kind kind, const char *name);
bool arg_is_path(const struct cache_arg *arg);
void args_free(struct cache_args *args);
