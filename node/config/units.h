/* Counts, durations and sizes, as people write them. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define MINUTE 60
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define UNITS_TEXT_SIZE 32

int units_parse_count(const char *text, uint32_t least, uint32_t most, uint32_t *out,
                      struct err *err);
/* "90", "90s", "1h30m", "1.5 hours". A bare number is seconds. */
int units_parse_seconds(const char *text, uint32_t least, uint32_t most, uint32_t *out,
                        struct err *err);
/* "512M", "1.5 GiB". All units are powers of 1024, and only 0 may go without one. */
int units_parse_mb(const char *text, uint32_t least, uint32_t most, uint32_t *out, struct err *err);
/* Both return `out`, in a form that reads back the same. */
const char *units_show_seconds(uint32_t seconds, char out[UNITS_TEXT_SIZE]);
const char *units_show_mb(uint32_t mb, char out[UNITS_TEXT_SIZE]);
