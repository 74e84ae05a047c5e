#include "base/json.h"

#include <stdio.h>
#include <stdlib.h>

json_t *json_put(json_t *parent, const char *key, json_t *value)
{
    if (key ? json_object_set_new(parent, key, value) : json_array_append_new(parent, value))
        abort(); /* out of memory, as in mem.h */
    return value;
}

void json_put_text(json_t *parent, const char *key, const char *text)
{
    char *valid = text ? text_to_utf8(text) : NULL;
    json_put(parent, key, valid ? json_string(valid) : json_null());
    free(valid);
}

void json_put_strings(json_t *parent, const char *key, const struct strings *list)
{
    json_t *array = json_put(parent, key, json_array());
    for (size_t i = 0; i < list->count; i++)
        json_put_text(array, NULL, list->items[i]);
}

void json_put_int(json_t *parent, const char *key, int64_t value)
{
    json_put(parent, key, json_integer(value));
}

void json_put_uint(json_t *parent, const char *key, uint64_t value)
{
    json_put_int(parent, key, (int64_t)MIN_OF(value, INT64_MAX));
}

void json_put_real(json_t *parent, const char *key, double value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%.3f", value);
    json_t *real = json_real(strtod(digits, NULL)); /* NULL unless it is finite */
    json_put(parent, key, real ? real : json_null());
}

void json_put_bool(json_t *parent, const char *key, bool value)
{
    json_put(parent, key, json_boolean(value));
}

static int append(const char *data, size_t size, void *out)
{
    buf_append(out, data, size);
    return 0;
}

void json_finish(json_t *value, struct buf *out)
{
    json_dump_callback(value, append, out, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    buf_append(out, "\n", 1);
    json_decref(value);
}
