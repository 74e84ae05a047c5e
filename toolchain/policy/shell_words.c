#include "toolchain/policy/shell_words.h"

#include <ctype.h>
#include <string.h>

#define SEPARATORS " \t\r\n;&|<>()'\"`=,:"

void shell_words_split(const char *text, struct strings *words)
{
    while (*(text += strspn(text, SEPARATORS))) {
        size_t length = strcspn(text, SEPARATORS);
        strings_adopt(words, mem_copy_bytes(text, length));
        text += length;
    }
}

static bool is_in_name(uint8_t byte)
{
    return isalnum(byte) || byte == '_';
}

bool shell_words_mention(struct span bytes, const char *name)
{
    size_t length = strlen(name);
    for (size_t from = 0; length && from < bytes.size;) {
        const uint8_t *found = memmem(bytes.data + from, bytes.size - from, name, length);
        if (!found)
            break;
        size_t at = (size_t)(found - bytes.data);
        if ((!at || !is_in_name(found[-1])) &&
            (at + length == bytes.size || !is_in_name(found[length])))
            return true;
        from = at + 1;
    }
    return false;
}
