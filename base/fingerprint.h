/* Names a PC across restarts: a hash of its host key. All zeros is no PC's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct fingerprint {
    uint8_t bytes[16];
};

#define FINGERPRINT_TEXT_SIZE (2 * sizeof(struct fingerprint) + 1)

bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b);
bool fingerprint_is_set(const struct fingerprint *fingerprint);
void fingerprint_to_text(const struct fingerprint *fingerprint, char out[FINGERPRINT_TEXT_SIZE]);
bool fingerprint_from_text(struct fingerprint *out, const char *text);
