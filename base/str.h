/* Strings and lists of them. */
#pragma once

#include "base/buf.h"

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Both always terminate `out`, and return false if they had to cut the text short. */
bool text_copy(char *out, size_t capacity, const char *text);
bool text_format(char *out, size_t capacity, const char *format, ...) PRINTF_LIKE(3, 4);
/* Replaces control characters and invalid UTF-8 with '?', so that a peer's words stay text. */
void text_make_printable(char *text);
/* The "s" that follows a noun for this many. */
const char *text_plural(uint64_t count);
/* A copy for free(), with U+FFFD for each byte that is not UTF-8. */
char *text_to_utf8(const char *text);

/* Owns its strings. Zero it to start. Unless it is empty, items[count] is NULL, as exec wants. */
struct strings {
    char **items;
    size_t count, capacity;
};

/* A list over an array that ends with NULL, or over NULL. It must not be changed or freed. */
struct strings strings_borrow(char **items);
void strings_add(struct strings *list, const char *text);
void strings_adopt(struct strings *list, char *text);
bool strings_contain(const struct strings *list, const char *text);
/* In a list of NAME=VALUE, the value of `name`, or NULL. */
const char *strings_value(const struct strings *list, const char *name);
void strings_free(struct strings *list);
