#include "node/config/encoding.h"

#include <string.h>

static const struct {
    const char *from, *to;
} replacements[] = {
    {"\r\r\n", "\n"}, {"\r\n", "\n"},   {"\r", "\n"},     {"\t", " "},     {"\f", " "},
    {"\x1a", ""},     {"\uFEFF", ""},   {"\u200B", ""},   {"\u00A0", " "}, {"\u202F", " "},
    {"\u3000", " "},  {"\u201C", "\""}, {"\u201D", "\""}, {"\u2018", "'"}, {"\u2019", "'"},
};

static void append_utf8(struct buf *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    buf_append(out, &(uint8_t){(uint8_t)(leads[more] | point >> 6 * more)}, 1);
    while (more--)
        buf_append(out, &(uint8_t){(uint8_t)(0x80 | (point >> 6 * more & 0x3f))}, 1);
}

static uint32_t unit_at(struct span bytes, size_t at, bool is_big_endian)
{
    return (uint32_t)bytes.data[at + !is_big_endian] << 8 | bytes.data[at + is_big_endian];
}

static void decode_utf16(struct span bytes, bool is_big_endian, struct buf *out)
{
    for (size_t at = 0; at + 1 < bytes.size; at += 2) {
        uint32_t point = unit_at(bytes, at, is_big_endian);
        uint32_t next = at + 3 < bytes.size ? unit_at(bytes, at + 2, is_big_endian) : 0;
        if (point >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            at += 2;
        }
        append_utf8(out, point);
    }
    /* Half a character: the file was cut short, or bytes were added to it. */
    if (bytes.size % 2)
        append_utf8(out, 0);
}

/* Without a mark, UTF-16 shows in the zero half of its first, ASCII character. */
static bool is_utf16(struct span bytes, bool is_big_endian)
{
    uint32_t first = bytes.size >= 2 ? unit_at(bytes, 0, is_big_endian) : 0;
    return first == 0xfeff || (first && first < 0x80);
}

/* Returns how many bytes it took. */
static size_t append_next(const uint8_t *at, size_t left, struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(replacements); i++) {
        size_t length = strlen(replacements[i].from);
        if (length <= left && !memcmp(at, replacements[i].from, length)) {
            buf_printf(out, "%s", replacements[i].to);
            return length;
        }
    }
    buf_append(out, at, 1);
    return 1;
}

void encoding_decode(struct span bytes, struct buf *out)
{
    struct buf utf8 = {0};
    if (is_utf16(bytes, false) || is_utf16(bytes, true)) {
        decode_utf16(bytes, is_utf16(bytes, true), &utf8);
        bytes = buf_span(&utf8);
    }
    for (size_t at = 0; at < bytes.size;)
        at += append_next(bytes.data + at, bytes.size - at, out);
    buf_free(&utf8);
}
