/* Whether a variable looks as if it held a password, a key or a token. */
#pragma once

#include <stdbool.h>

/* `entry` is NAME=VALUE. An empty value is no credential. */
bool secret_in_variable(const char *entry);
