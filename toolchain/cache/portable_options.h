/* Options known to bring no path into a result, and to use macros and include directories only as
 * the preprocessor does. Whatever is not listed is taken to do both. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `word` is a whole option that takes no value from the next word. */
bool harmless_option(const char *arg);
/* Likewise, but it asks for debug information, which names the working directory. */
bool harmless_but_for_debug(const char *arg);
/* A sanitizer whose result depends on the directory only through paths that name it. */
bool harmless_but_for_paths(const char *arg);
/* `entry` is NAME=VALUE. */
bool harmless_variable(const char *entry);

/* Whether the first `length` bytes of `name` are in a list such as "a b* ", where '*' stands for
 * any ending. */
bool harmless_list_has(const char *list, const char *name, size_t length);
