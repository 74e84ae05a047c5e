#include "base/wire.h"

#include <assert.h>
#include <string.h>

#include "base/limits.h"

static int append(void *buf, const char *data, size_t size)
{
    buf_append(buf, data, size);
    return 0;
}

/* The count is not known yet, so containers get a fixed-width header that is patched. */
static struct wire_out open_container(struct buf *buf, bool is_map)
{
    static const uint8_t map16[] = {0xde, 0, 0}, array32[] = {0xdd, 0, 0, 0, 0};
    struct wire_out out = {.buf = buf, .count_at = buf->size + 1, .is_map = is_map};
    buf_append(buf, is_map ? map16 : array32, is_map ? sizeof map16 : sizeof array32);
    return out;
}

static msgpack_packer add_item(struct wire_out *out, const char *key)
{
    assert(out->is_map == (key != NULL));
    msgpack_packer packer = {.data = out->buf, .callback = append};
    size_t width = out->is_map ? 2 : 4;
    out->count++;
    for (size_t i = 0; i < width; i++)
        out->buf->data[out->count_at + i] = (uint8_t)(out->count >> 8 * (width - 1 - i));
    if (key) {
        msgpack_pack_str(&packer, strlen(key));
        buf_append(out->buf, key, strlen(key));
    }
    return packer;
}

struct wire_out wire_begin(struct buf *buf)
{
    return open_container(buf, true);
}

struct wire_out wire_begin_message(struct buf *buf, unsigned type)
{
    struct wire_out out = wire_begin(buf);
    wire_put_uint(&out, "t", type);
    return out;
}

struct wire_out wire_put_map(struct wire_out *out, const char *key)
{
    add_item(out, key);
    return open_container(out->buf, true);
}

struct wire_out wire_put_array(struct wire_out *out, const char *key)
{
    add_item(out, key);
    return open_container(out->buf, false);
}

void wire_put_uint(struct wire_out *out, const char *key, uint64_t value)
{
    msgpack_packer packer = add_item(out, key);
    msgpack_pack_uint64(&packer, value);
}

void wire_put_int(struct wire_out *out, const char *key, int64_t value)
{
    msgpack_packer packer = add_item(out, key);
    msgpack_pack_int64(&packer, value);
}

void wire_put_bool(struct wire_out *out, const char *key, bool value)
{
    msgpack_packer packer = add_item(out, key);
    if (value)
        msgpack_pack_true(&packer);
    else
        msgpack_pack_false(&packer);
}

void wire_put_bytes(struct wire_out *out, const char *key, struct span value)
{
    msgpack_packer packer = add_item(out, key);
    msgpack_pack_bin(&packer, value.size);
    buf_append(out->buf, value.data, value.size);
}

void wire_put_text(struct wire_out *out, const char *key, const char *value)
{
    wire_put_bytes(out, key, span_of_text(value));
}

void wire_put_strings(struct wire_out *out, const char *key, const struct strings *list)
{
    struct wire_out array = wire_put_array(out, key);
    for (size_t i = 0; i < list->count; i++)
        wire_put_text(&array, NULL, list->items[i]);
}

void wire_put_value(struct wire_out *out, const char *key, const wire_value *value)
{
    msgpack_packer packer = add_item(out, key);
    msgpack_pack_object(&packer, *value);
}

/* How a value with a first byte of 0xc0 to 0xdf goes on. */
static const struct {
    uint8_t length_width, fixed_size, values_per_item;
} layouts[32] = {
    [0x04] = {1, 0, 0},  [0x05] = {2, 0, 0}, [0x06] = {4, 0, 0}, [0x07] = {1, 1, 0},
    [0x08] = {2, 1, 0},  [0x09] = {4, 1, 0}, [0x0a] = {0, 4, 0}, [0x0b] = {0, 8, 0},
    [0x0c] = {0, 1, 0},  [0x0d] = {0, 2, 0}, [0x0e] = {0, 4, 0}, [0x0f] = {0, 8, 0},
    [0x10] = {0, 1, 0},  [0x11] = {0, 2, 0}, [0x12] = {0, 4, 0}, [0x13] = {0, 8, 0},
    [0x14] = {0, 2, 0},  [0x15] = {0, 3, 0}, [0x16] = {0, 5, 0}, [0x17] = {0, 9, 0},
    [0x18] = {0, 17, 0}, [0x19] = {1, 0, 0}, [0x1a] = {2, 0, 0}, [0x1b] = {4, 0, 0},
    [0x1c] = {2, 0, 1},  [0x1d] = {4, 0, 1}, [0x1e] = {2, 0, 2}, [0x1f] = {4, 0, 2},
};

/* Steps over one value, but not over the `children` that a container announces. */
static bool skip_header(struct span bytes, size_t *at, uint64_t *children)
{
    if (*at >= bytes.size)
        return false;
    uint8_t first = bytes.data[(*at)++];
    uint64_t body = 0;
    *children = 0;
    if (first >= 0x80 && first < 0xa0) {
        *children = (uint64_t)(first & 0x0f) * (first < 0x90 ? 2 : 1);
    } else if (first >= 0xa0 && first < 0xc0) {
        body = first & 0x1f;
    } else if (first >= 0xc0 && first < 0xe0) {
        size_t kind = first - 0xc0U;
        uint64_t length = 0;
        if (layouts[kind].length_width > bytes.size - *at)
            return false;
        for (size_t i = 0; i < layouts[kind].length_width; i++)
            length = length << 8 | bytes.data[(*at)++];
        *children = length * layouts[kind].values_per_item;
        body = layouts[kind].fixed_size + (layouts[kind].values_per_item ? 0 : length);
    }
    if (body > bytes.size - *at)
        return false;
    *at += body;
    return true;
}

/* msgpack-c allocates for whatever count a header claims, so prove the counts first. */
static int check_bounds(struct span bytes, struct err *err)
{
    uint64_t left[LIMIT_WIRE_DEPTH + 1] = {1};
    size_t depth = 0, at = 0, values = 0;
    while (depth || left[0]) {
        if (!left[depth]) {
            depth--;
            continue;
        }
        uint64_t children;
        left[depth]--;
        if (!skip_header(bytes, &at, &children))
            return err_set(err, "the message is cut short");
        if (++values > LIMIT_WIRE_VALUES)
            return err_set(err, "the message has more than %d values", LIMIT_WIRE_VALUES);
        if (children && depth == LIMIT_WIRE_DEPTH)
            return err_set(err, "the message is nested deeper than %d", LIMIT_WIRE_DEPTH);
        if (children)
            left[++depth] = children;
    }
    return at == bytes.size ? 0 : err_set(err, "bytes follow the message");
}

int wire_parse(struct wire_doc *doc, struct span bytes, struct err *err)
{
    if (check_bounds(bytes, err))
        return -1;
    if (!msgpack_zone_init(&doc->zone, 2048))
        return err_set(err, "no memory for a message");
    if (msgpack_unpack((const char *)bytes.data, bytes.size, NULL, &doc->zone, &doc->root) !=
            MSGPACK_UNPACK_SUCCESS ||
        doc->root.type != MSGPACK_OBJECT_MAP) {
        wire_doc_free(doc);
        return err_set(err, "the message is not a msgpack map");
    }
    return 0;
}

void wire_doc_free(struct wire_doc *doc)
{
    msgpack_zone_destroy(&doc->zone);
}

const wire_value *wire_get(const wire_value *map, const char *key)
{
    if (!map || map->type != MSGPACK_OBJECT_MAP)
        return NULL;
    struct span wanted = span_of_text(key);
    for (uint32_t i = 0; i < map->via.map.size; i++)
        if (span_equal(wire_as_bytes(&map->via.map.ptr[i].key), wanted))
            return &map->via.map.ptr[i].val;
    return NULL;
}

size_t wire_count(const wire_value *array)
{
    return array && array->type == MSGPACK_OBJECT_ARRAY ? array->via.array.size : 0;
}

const wire_value *wire_at(const wire_value *array, size_t index)
{
    return index < wire_count(array) ? &array->via.array.ptr[index] : NULL;
}

uint64_t wire_as_uint(const wire_value *value)
{
    return value && value->type == MSGPACK_OBJECT_POSITIVE_INTEGER ? value->via.u64 : 0;
}

struct span wire_as_bytes(const wire_value *value)
{
    if (value && value->type == MSGPACK_OBJECT_BIN)
        return span_of(value->via.bin.ptr, value->via.bin.size);
    if (value && value->type == MSGPACK_OBJECT_STR)
        return span_of(value->via.str.ptr, value->via.str.size);
    return span_of(NULL, 0);
}

uint64_t wire_type(const wire_value *message)
{
    return wire_as_uint(wire_get(message, "t"));
}

int64_t wire_as_int(const wire_value *value)
{
    if (value && value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        return value->via.i64;
    uint64_t magnitude = wire_as_uint(value);
    return (int64_t)MIN_OF(magnitude, INT64_MAX);
}

bool wire_as_bool(const wire_value *value)
{
    return value && value->type == MSGPACK_OBJECT_BOOLEAN && value->via.boolean;
}

bool wire_as_strings(const wire_value *array, struct strings *list, size_t most)
{
    if (wire_count(array) > most)
        return false;
    for (size_t i = 0; i < wire_count(array); i++) {
        struct span bytes = wire_as_bytes(wire_at(array, i));
        if (!bytes.data || memchr(bytes.data, '\0', bytes.size))
            return false;
        strings_adopt(list, mem_copy_bytes(bytes.data, bytes.size));
    }
    return true;
}
