/* Suggestions for a mistyped word. */
#pragma once

#include <stddef.h>

/* Set `typed` and zero the rest, then offer each candidate. */
struct suggestion {
    const char *typed;
    const char *closest; /* NULL while nothing is close */
    size_t distance;
};

void suggest_candidate(struct suggestion *suggestion, const char *candidate);
