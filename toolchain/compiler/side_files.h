/* Side files whose suffixes only a compiler uses, so that their exact place need not be known. */
#pragma once

#include <stdbool.h>

/* Whether `wishes` ask for any. */
bool side_files_wished(unsigned flags);
/* Whether they ask for the one whose name has `suffix` after the stem. */
bool side_files_allow(unsigned flags, const char *suffix);
