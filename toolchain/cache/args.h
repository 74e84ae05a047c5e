/* A command line, read for what each word means to the cache. Unlike command_parse, this reads no
 * file, and understands only what it lists. */
#pragma once

#include "base/str.h"
#include "toolchain/policy/language.h"

enum word_kind {
    WORD_UNKNOWN,
    WORD_PLAIN, /* harmless, as long as it does not hold the project's directory */
    WORD_DEBUG,
    WORD_SANITIZER, /* records paths as they are spelled, whatever is mapped */
    WORD_STAGE,     /* -c, -S */
    WORD_PIPE,
    WORD_LANGUAGE,
    WORD_MACRO,
    WORD_MAP,          /* the value is OLD=NEW */
    WORD_MODULES,      /* what CMake adds to every C++20 compile, with modules or without */
    WORD_DEPENDENCIES, /* -MD, -MMD, -MP */
    /* The value of the rest is a path. */
    WORD_SOURCE,
    WORD_INCLUDES,
    WORD_SYSROOT,
    WORD_HEADER,
    WORD_OBJECT,
    WORD_DEPENDENCY_FILE,
    WORD_TARGET,
};

/* An option with its value, or an operand. It borrows from the command. */
struct word {
    enum word_kind kind;
    const char *name;  /* the same for every spelling; empty for a source */
    const char *value; /* the end of argv[last], or empty */
    size_t first, last;
};

struct words {
    VEC(struct word) list; /* all after argv[0] */
    size_t source_count;
    const struct language *language; /* of the last source; or NULL */
    bool has_assembly, has_cxx;
};

void words_read(struct words *words, const struct strings *argv);
/* `name` is NULL for any. */
bool words_have(const struct words *words, enum word_kind kind, const char *name);
bool word_names_module_map(const struct word *word);
bool word_is_path(const struct word *word);
void words_free(struct words *words);
