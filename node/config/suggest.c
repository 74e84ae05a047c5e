#include "node/config/suggest.h"

#include <stdint.h>
#include <string.h>

#include "base/mem.h"

#define LONGEST_WORD 24

/* Letters added, dropped, changed or swapped with a neighbour. */
static size_t count_edits(const char *a, const char *b)
{
    size_t a_length = strlen(a), b_length = strlen(b);
    if (a_length > LONGEST_WORD || b_length > LONGEST_WORD)
        return SIZE_MAX;
    size_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            size_t fewest = i + j;
            if (i && j) {
                fewest = MIN_OF(edits[i - 1][j], edits[i][j - 1]) + 1;
                fewest = MIN_OF(fewest, edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                fewest = MIN_OF(fewest, edits[i - 2][j - 2] + 1);
            edits[i][j] = fewest;
        }
    }
    return edits[a_length][b_length];
}

void suggest_candidate(struct suggestion *suggestion, const char *candidate)
{
    size_t distance = count_edits(suggestion->typed, candidate);
    size_t tolerated = strlen(candidate) > 4 ? 2 : 1;
    if (distance <= tolerated && (!suggestion->closest || distance < suggestion->distance)) {
        suggestion->closest = candidate;
        suggestion->distance = distance;
    }
}
