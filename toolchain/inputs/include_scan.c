#include "toolchain/inputs/include_scan.h"

#include <string.h>

#define MOST_INCLUDES 50000
#define LONGEST_NAME 255

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return at;
}

static const char *skip_word(const char *at, const char *end, const char *word)
{
    size_t length = strlen(word);
    return (size_t)(end - at) >= length && !memcmp(at, word, length) ? at + length : at;
}

static bool starts_line(const char *start, const char *at)
{
    while (at > start && (at[-1] == ' ' || at[-1] == '\t'))
        at--;
    return at == start || at[-1] == '\n';
}

static void scan_directive(const char *at, const char *end, struct strings *names)
{
    const char *word = skip_blanks(at, end);
    at = skip_word(word, end, "include");
    if (at == word)
        return;
    at = skip_blanks(skip_word(at, end, "_next"), end);
    if (at == end || (*at != '"' && *at != '<'))
        return;
    size_t left = MIN_OF((size_t)(end - at - 1), LONGEST_NAME);
    const char *close = memchr(at + 1, *at == '"' ? '"' : '>', left);
    if (close && close > at + 1 && !memchr(at, '\n', (size_t)(close - at)))
        strings_adopt(names, mem_copy_bytes(at, (size_t)(close - at)));
}

void include_scan(struct span source, struct strings *names)
{
    if (!source.size)
        return;
    const char *start = (const char *)source.data, *end = start + source.size;
    for (const char *at = start;
         names->count < MOST_INCLUDES && (at = memchr(at, '#', (size_t)(end - at))); at++)
        if (starts_line(start, at))
            scan_directive(at + 1, end, names);
}
