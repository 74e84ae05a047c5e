/* Response files (@FILE), read only to learn what the command does: it runs unchanged. */
#pragma once

#include "toolchain/compiler/plan.h"

/* Appends the words of a text that is quoted as such a file is. */
void response_split(const char *text, struct strings *words);
/* Appends `word` to `words`, or what the file holds if it names one. The files read are added to
 * plan->inputs, and one that cannot be read makes it run locally. */
void response_expand(const char *cwd, const char *word, struct strings *words, struct plan *plan);
