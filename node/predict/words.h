/* Turns the words of a simple command into the invocations that wrappers would send for it. */
#pragma once

#include <stdbool.h>

/* Whether the text starts with NAME=. */
bool words_is_assignment(const char *text);
/* Sends them to `fd`, framed; none unless it compiles a source. The process must be in `cwd`. */
void words_predict(char **words, const char *cwd, int fd);
