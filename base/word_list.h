/* Lists of words in one string, such as "make gmake ninja*". A '*' stands for any ending.
 * It needs only libc, so that a preloaded library can use it. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* For the first `length` bytes of `word`. */
static inline bool word_part_is_in(const char *word, size_t length, const char *list)
{
    for (size_t size; *list; list += size + (list[size] == ' ')) {
        size = strcspn(list, " ");
        bool is_prefix = size && list[size - 1] == '*';
        if ((is_prefix ? length >= size - 1 : length == size) &&
            !memcmp(word, list, size - is_prefix))
            return true;
    }
    return false;
}

static inline bool word_is_in(const char *word, const char *list)
{
    return word_part_is_in(word, strlen(word), list);
}
