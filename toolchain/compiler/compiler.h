/* What mesh asks of a compiler's command line. */
#pragma once

#include <stdbool.h>

/* Cheap guesses from `argv` alone, for logs and predictions. They read no response file. */
const char *command_source(char **argv); /* or NULL */
const char *command_output(char **argv); /* or "" */
/* Whether it compiles, rather than only preprocesses or links. */
bool command_compiles(char **argv);
