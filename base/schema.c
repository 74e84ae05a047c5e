#include "base/schema.h"

#include <string.h>

static uint64_t load_unsigned(const void *member, size_t size)
{
    return size == 1   ? *(const uint8_t *)member
           : size == 2 ? *(const uint16_t *)member
           : size == 4 ? *(const uint32_t *)member
                       : *(const uint64_t *)member;
}

static void store_unsigned(void *member, size_t size, uint64_t value)
{
    if (size == 1)
        *(uint8_t *)member = (uint8_t)MIN_OF(value, UINT8_MAX);
    else if (size == 2)
        *(uint16_t *)member = (uint16_t)MIN_OF(value, UINT16_MAX);
    else if (size == 4)
        *(uint32_t *)member = (uint32_t)MIN_OF(value, UINT32_MAX);
    else
        *(uint64_t *)member = value;
}

static bool is_unset(const struct schema_field *field, const uint8_t *member)
{
    if (field->type == FIELD_TEXT)
        return !*member;
    if (field->type == FIELD_STRINGS)
        return !((const struct strings *)member)->count;
    for (size_t i = 0; i < field->size; i++)
        if (member[i])
            return false;
    return true;
}

static void write_field(struct wire_out *out, const struct schema_field *field, const void *member)
{
    switch (field->type) {
    case FIELD_BOOL:
        wire_put_bool(out, field->key, *(const bool *)member);
        break;
    case FIELD_UNSIGNED:
        wire_put_uint(out, field->key, load_unsigned(member, field->size));
        break;
    case FIELD_SIGNED:
        wire_put_int(out, field->key,
                     field->size == 4 ? *(const int32_t *)member : *(const int64_t *)member);
        break;
    case FIELD_SPAN:
        if (((const struct span *)member)->data)
            wire_put_bytes(out, field->key, *(const struct span *)member);
        break;
    case FIELD_VALUE:
        if (*(const wire_value *const *)member)
            wire_put_value(out, field->key, *(const wire_value *const *)member);
        break;
    case FIELD_TEXT:
        wire_put_text(out, field->key, member);
        break;
    case FIELD_BYTES:
        wire_put_bytes(out, field->key, span_of(member, field->size));
        break;
    case FIELD_STRINGS:
        wire_put_strings(out, field->key, member);
        break;
    }
}

void schema_write(struct wire_out *out, const struct schema_field *schema, const void *record)
{
    for (const struct schema_field *field = schema; field->key; field++) {
        const uint8_t *member = (const uint8_t *)record + field->offset;
        if (!field->is_optional || !is_unset(field, member))
            write_field(out, field, member);
    }
}

struct wire_out schema_begin(struct buf *buf, unsigned number, const struct schema_field *schema,
                             const void *record)
{
    struct wire_out out = wire_begin_message(buf, number);
    schema_write(&out, schema, record);
    return out;
}

static bool read_field(const wire_value *value, const struct schema_field *field, void *member)
{
    uint64_t number = wire_as_uint(value);
    int64_t integer = wire_as_int(value);
    struct strings *list = member;
    bool is_whole = true;
    switch (field->type) {
    case FIELD_BOOL:
        *(bool *)member = wire_as_bool(value);
        break;
    case FIELD_UNSIGNED:
        store_unsigned(member, field->size, field->max ? MIN_OF(number, field->max) : number);
        break;
    case FIELD_SIGNED:
        if (field->size == 4)
            *(int32_t *)member = (int32_t)MAX_OF(MIN_OF(integer, INT32_MAX), INT32_MIN);
        else
            *(int64_t *)member = integer;
        break;
    case FIELD_SPAN:
        *(struct span *)member = wire_as_bytes(value);
        break;
    case FIELD_VALUE:
        *(const wire_value **)member = value;
        break;
    case FIELD_TEXT:
        is_whole = span_to_text(wire_as_bytes(value), member, field->size);
        if (field->is_printable)
            text_make_printable(member);
        break;
    case FIELD_BYTES:
        memset(member, 0, field->size);
        is_whole = span_to_bytes(wire_as_bytes(value), member, field->size);
        break;
    case FIELD_STRINGS:
        is_whole = wire_as_strings(value, list, field->max);
        for (size_t i = 0; field->is_printable && i < list->count; i++)
            text_make_printable(list->items[i]);
        break;
    }
    return is_whole || (field->is_optional && !value);
}

bool schema_read(const wire_value *map, const struct schema_field *schema, void *record)
{
    bool is_whole = true;
    for (const struct schema_field *field = schema; field->key; field++)
        is_whole &= read_field(wire_get(map, field->key), field, (uint8_t *)record + field->offset);
    return is_whole;
}

void *schema_get(const wire_value *map, const struct schema_field *schema, void *record)
{
    schema_read(map, schema, record);
    return record;
}
