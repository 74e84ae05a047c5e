#include "base/str.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool text_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && !memcmp(text + length - tail, suffix, tail);
}

bool text_copy(char *out, size_t capacity, const char *text)
{
    size_t length = strnlen(text, capacity - 1);
    bool whole = !text[length];
    memmove(out, text, length);
    out[length] = '\0';
    return whole;
}

bool text_format(char *out, size_t capacity, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(out, capacity, format, args);
    va_end(args);
    return length >= 0 && (size_t)length < capacity;
}

const char *text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* The length of the UTF-8 character at `text`, or 0 if it is malformed. */
static size_t decode(const char *text, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

/* Unicode's line breaks count too, and the marks that reorder the rest of a line. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void text_make_printable(char *text)
{
    while (*text) {
        uint32_t code;
        size_t length = decode(text, &code);
        if (length && !is_control(code))
            text += length;
        else
            *text++ = '?';
    }
}

char *text_to_utf8(const char *text)
{
    struct buf out = {0};
    while (*text) {
        uint32_t code;
        size_t length = decode(text, &code);
        buf_append(&out, length ? text : "\xef\xbf\xbd", length ? length : 3);
        text += length ? length : 1;
    }
    return buf_take_text(&out);
}

struct strings strings_borrow(char **items)
{
    struct strings list = {.items = items};
    while (items && items[list.count])
        list.count++;
    return list;
}

void strings_add(struct strings *list, const char *text)
{
    strings_adopt(list, mem_copy_text(text));
}

void strings_adopt(struct strings *list, char *text)
{
    VEC_PUSH(*list, text);
    VEC_PUSH(*list, NULL);
    list->count--;
}

bool strings_contain(const struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], text))
            return true;
    return false;
}

const char *strings_value(const struct strings *list, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < list->count; i++)
        if (!strncmp(list->items[i], name, length) && list->items[i][length] == '=')
            return list->items[i] + length + 1;
    return NULL;
}

void strings_free(struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strings){0};
}
