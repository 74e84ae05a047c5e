/* The kinds of file that a compiler driver tells apart. */
#pragma once

#include <stdbool.h>

enum language_role {
    LANGUAGE_SOURCE,
    LANGUAGE_HEADER,
    LANGUAGE_SEARCHED_HEADER, /* named as #include would name it */
    LANGUAGE_MODULE,
    LANGUAGE_FOREIGN, /* another language, or something for the linker */
};

struct language {
    const char *name;     /* as -x spells it */
    const char *suffixes; /* a word list */
    const char *temps; /* the suffixes of the text files that -save-temps keeps, each with a space
                          after it */
    enum language_role role;
    bool is_cxx;
};

/* Neither returns NULL. */
const struct language *language_named(const char *name);
const struct language *language_of_file(const char *path);

bool language_is_header(const struct language *language);
bool language_is_fortran(const struct language *language);
/* A precompiled header, a compiled module or a profile, which a compiler may look for unasked. */
bool language_is_compiled(const char *path);
/* Whether the name is that of an object, a library or a linker script. */
bool language_is_for_linker(const char *path);
/* Whether the name is that of a source, a header or a precompiled header. Fortran does not
 * count: only its own compiles read it. */
bool language_is_source_text(const char *path);
/* From the last dot of the last component; empty if there is none. Borrowed from `path`. */
const char *language_suffix(const char *path);
/* For free(). */
char *language_without_suffix(const char *path);
