/* Writing JSON, with Jansson. Each json_put adds to an object or, with a NULL key, to an array. */
#pragma once

#include <jansson.h>

#include "base/str.h"

/* Takes over `value`, and returns it so that a nested object or array can be filled. */
json_t *json_put(json_t *parent, const char *key, json_t *value);
/* Bytes that are not UTF-8 become U+FFFD, and NULL becomes null. */
void json_put_text(json_t *parent, const char *key, const char *text);
void json_put_strings(json_t *parent, const char *key, const struct strings *list);
void json_put_int(json_t *parent, const char *key, int64_t value);
/* Saturates at INT64_MAX. */
void json_put_uint(json_t *parent, const char *key, uint64_t value);
/* Rounded to three decimals. */
void json_put_real(json_t *parent, const char *key, double value);
void json_put_bool(json_t *parent, const char *key, bool value);

/* Appends `value` as one line of ASCII, which is safe for a terminal, and frees it. */
void json_finish(json_t *value, struct buf *out);
