#include "base/fingerprint.h"

#include <string.h>

static const char digits[] = "0123456789abcdef";

bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b)
{
    return !memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

bool fingerprint_is_set(const struct fingerprint *fingerprint)
{
    return !fingerprint_equal(fingerprint, &(struct fingerprint){{0}});
}

void fingerprint_to_text(const struct fingerprint *fingerprint, char out[FINGERPRINT_TEXT_SIZE])
{
    for (size_t i = 0; i < sizeof fingerprint->bytes; i++) {
        *out++ = digits[fingerprint->bytes[i] >> 4];
        *out++ = digits[fingerprint->bytes[i] & 15];
    }
    *out = '\0';
}

bool fingerprint_from_text(struct fingerprint *out, const char *text)
{
    if (strspn(text, digits) != FINGERPRINT_TEXT_SIZE - 1 || text[FINGERPRINT_TEXT_SIZE - 1])
        return false;
    for (size_t i = 0; i < sizeof out->bytes; i++, text += 2)
        out->bytes[i] =
            (uint8_t)((strchr(digits, text[0]) - digits) << 4 | (strchr(digits, text[1]) - digits));
    return true;
}
