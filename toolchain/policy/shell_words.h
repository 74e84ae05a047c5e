/* The words of a command that nothing here can parse: a script for any shell or interpreter. */
#pragma once

#include "base/str.h"

/* Adds the words of `text`, cut at white space, quotes and the punctuation of shells. */
void shell_words_split(const char *text, struct strings *words);
/* Whether `name` stands in `bytes` with no letter, digit or '_' on either side. */
bool shell_words_mention(struct span bytes, const char *name);
