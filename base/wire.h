/* Bounded msgpack. Messages are maps with short text keys; a reader asks for the keys it knows,
 * so fields can be added without a new protocol version. schema.h ties the keys to structs. */
#pragma once

#include <msgpack.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/str.h"

typedef msgpack_object wire_value;

/* A map or array being written. It needs no closing, but finish a nested one before adding to
 * its parent again. In an array, pass NULL for the key. */
struct wire_out {
    struct buf *buf;
    size_t count_at;
    uint32_t count;
    bool is_map;
};

/* Starts a map at the end of `buf`. */
struct wire_out wire_begin(struct buf *buf);
/* The same, with the message's type under "t". */
struct wire_out wire_begin_message(struct buf *buf, unsigned type);
struct wire_out wire_put_map(struct wire_out *out, const char *key);
struct wire_out wire_put_array(struct wire_out *out, const char *key);
void wire_put_uint(struct wire_out *out, const char *key, uint64_t value);
void wire_put_int(struct wire_out *out, const char *key, int64_t value);
void wire_put_bool(struct wire_out *out, const char *key, bool value);
void wire_put_bytes(struct wire_out *out, const char *key, struct span value);
/* Text is sent as bytes: paths and arguments need not be UTF-8. */
void wire_put_text(struct wire_out *out, const char *key, const char *value);
void wire_put_strings(struct wire_out *out, const char *key, const struct strings *list);
void wire_put_value(struct wire_out *out, const char *key, const wire_value *value);

/* A parsed message. Its values borrow from the parsed bytes. */
struct wire_doc {
    msgpack_zone zone;
    wire_value root;
};

/* Parses exactly one map. On success, end with wire_doc_free. */
int wire_parse(struct wire_doc *doc, struct span bytes, struct err *err);
void wire_doc_free(struct wire_doc *doc);

/* Readers accept NULL and values of the wrong type, and give NULL, 0, false or nothing for them. */
const wire_value *wire_get(const wire_value *map, const char *key);
size_t wire_count(const wire_value *array);
const wire_value *wire_at(const wire_value *array, size_t index);
uint64_t wire_as_uint(const wire_value *value);
int64_t wire_as_int(const wire_value *value);
bool wire_as_bool(const wire_value *value);
struct span wire_as_bytes(const wire_value *value);
/* Appends to `list`. False if there are more than `most`, or one is not text. */
bool wire_as_strings(const wire_value *array, struct strings *list, size_t most);
uint64_t wire_type(const wire_value *message);
