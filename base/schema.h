/* Typed messages and records. A schema ties a struct's members to msgpack keys, once for both the
 * writer and the reader, so a misspelt field does not compile.
 *
 *   MESSAGE(peer_return, PEER_RETURN, (uint64_t, lease), (uint32_t, cause));
 *   WIRE_BEGIN(&buf, peer_return, .lease = 7);
 *   struct peer_return message = WIRE_READ(peer_return, value);
 *
 * | a member of type         | is written              | and read                                |
 * | bool, an integer or enum | always                  | saturated; 0 if it is missing           |
 * | struct span              | unless its data is NULL | borrowed from the message               |
 * | const wire_value *       | unless it is NULL       | borrowed; NULL if it is missing         |
 * | char[N]                  | as text                 | whole, or else empty and malformed      |
 * | bytes, such as a hash    | always                  | of that size, or else 0 and malformed   |
 * | struct strings           | as an array of text     | allocated; too many make it malformed   |
 *
 * To write a nested map or array, leave its wire_value NULL and add it under its WIRE_KEY. */
#pragma once

#include "base/wire.h"

enum field_type {
    FIELD_BOOL,
    FIELD_UNSIGNED,
    FIELD_SIGNED,
    FIELD_SPAN,
    FIELD_VALUE,
    FIELD_TEXT,
    FIELD_BYTES,
    FIELD_STRINGS,
};

struct schema_field {
    const char *key; /* NULL ends a schema */
    size_t offset, size;
    enum field_type type;
    uint64_t max;      /* of an unsigned number, unless 0; or how many strings there may be */
    bool is_optional;  /* left out if it is all zeros, and never malformed for being missing */
    bool is_printable; /* text for people: what is read is made safe for a terminal */
};

/* Describes an existing struct, with a FIELD for each member that is stored or sent. */
#define SCHEMA(name, ...)                                                                          \
    static inline const struct schema_field *name##_schema(void)                                   \
    {                                                                                              \
        typedef struct name record;                                                                \
        static const struct schema_field fields[] = {__VA_ARGS__, {0}};                            \
        return fields;                                                                             \
    }                                                                                              \
    struct name
/* FIELD("key", member), perhaps followed by .max, .is_optional or .is_printable. */
#define FIELD(name, member, ...)                                                                   \
    {                                                                                              \
        .key = (name), .offset = offsetof(record, member),                                         \
        .size = sizeof(__typeof__(((record *)0)->member)),                                         \
        .type = FIELD_TYPE_OF(((record *)0)->member), __VA_ARGS__                                  \
    }

/* Declares a struct and its schema from up to 16 (type, member) pairs. Members name their keys.
 * A pair may go on with the options of a FIELD. */
#define RECORD(name, ...)                                                                          \
    struct name {                                                                                  \
        EACH_PAIR(PAIR_MEMBER, PAIR_NOTHING, __VA_ARGS__)                                          \
    };                                                                                             \
    SCHEMA(name, EACH_PAIR(PAIR_FIELD, PAIR_COMMA, __VA_ARGS__))
/* The same for the message that has this number. */
#define MESSAGE(name, number, ...)                                                                 \
    enum {                                                                                         \
        name##_number = (number)                                                                   \
    };                                                                                             \
    RECORD(name, __VA_ARGS__)

/* Starts a message in `buf`, from designated initializers, and returns its struct wire_out. */
#define WIRE_BEGIN(buf, name, ...)                                                                 \
    schema_begin(buf, name##_number, name##_schema(), &(struct name){__VA_ARGS__})
/* Adds a record's fields to a map: from designated initializers, or from a struct. */
#define WIRE_PUT(out, name, ...) schema_write(out, name##_schema(), &(struct name){__VA_ARGS__})
#define WIRE_WRITE(out, name, pointer)                                                             \
    schema_write(out, name##_schema(), 1 ? (pointer) : (const struct name *)0)
/* The struct that a map holds. Use WIRE_READ_INTO where a malformed field must be noticed. */
#define WIRE_READ(name, map) (*(struct name *)schema_get(map, name##_schema(), &(struct name){0}))
/* Sets the members that the schema lists, and returns false if one is malformed. */
#define WIRE_READ_INTO(name, map, pointer)                                                         \
    schema_read(map, name##_schema(), 1 ? (pointer) : (struct name *)0)
#define WIRE_KEY(name, member) ((void)offsetof(struct name, member), #member)

struct wire_out schema_begin(struct buf *buf, unsigned number, const struct schema_field *schema,
                             const void *record);
void schema_write(struct wire_out *out, const struct schema_field *schema, const void *record);
bool schema_read(const wire_value *map, const struct schema_field *schema, void *record);
void *schema_get(const wire_value *map, const struct schema_field *schema, void *record);

/* What the macros above are made of. */
/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define FIELD_TYPE_OF(member) _Generic(&(member), bool *: FIELD_BOOL,                              \
    unsigned char *: FIELD_UNSIGNED, unsigned short *: FIELD_UNSIGNED, unsigned *: FIELD_UNSIGNED, \
    unsigned long *: FIELD_UNSIGNED, unsigned long long *: FIELD_UNSIGNED,                         \
    int *: FIELD_SIGNED, long *: FIELD_SIGNED, long long *: FIELD_SIGNED,                          \
    struct span *: FIELD_SPAN, const wire_value **: FIELD_VALUE, char (*)[]: FIELD_TEXT,           \
    struct strings *: FIELD_STRINGS, default: FIELD_BYTES) + MUST_BE_PLAIN_BYTES(member)
/* Anything else must be made of single bytes, which rules out pointers and byte order. */
#define MUST_BE_PLAIN_BYTES(member) 0 * sizeof(char[_Generic(&(member),                            \
    unsigned short *: 1, unsigned *: 1, unsigned long *: 1, unsigned long long *: 1, int *: 1,     \
    long *: 1, long long *: 1, struct span *: 1, const wire_value **: 1, struct strings *: 1,      \
    default: _Alignof(__typeof__(member)) == 1 ? 1 : -1)])
#define PAIR_MEMBER(type, member, ...) type member;
#define PAIR_FIELD(type, member, ...) FIELD(#member, member, __VA_ARGS__)
#define PAIR_NOTHING()
#define PAIR_COMMA() ,
#define EACH_PAIR(f, s, ...) EACH_PICK(__VA_ARGS__, EACH16, EACH15, EACH14, EACH13, EACH12,        \
    EACH11, EACH10, EACH9, EACH8, EACH7, EACH6, EACH5, EACH4, EACH3, EACH2, EACH1, )(f, s, __VA_ARGS__)
#define EACH_PICK(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, picked, ...) picked
#define EACH1(f, s, pair) f pair
#define EACH2(f, s, pair, ...) f pair s() EACH1(f, s, __VA_ARGS__)
#define EACH3(f, s, pair, ...) f pair s() EACH2(f, s, __VA_ARGS__)
#define EACH4(f, s, pair, ...) f pair s() EACH3(f, s, __VA_ARGS__)
#define EACH5(f, s, pair, ...) f pair s() EACH4(f, s, __VA_ARGS__)
#define EACH6(f, s, pair, ...) f pair s() EACH5(f, s, __VA_ARGS__)
#define EACH7(f, s, pair, ...) f pair s() EACH6(f, s, __VA_ARGS__)
#define EACH8(f, s, pair, ...) f pair s() EACH7(f, s, __VA_ARGS__)
#define EACH9(f, s, pair, ...) f pair s() EACH8(f, s, __VA_ARGS__)
#define EACH10(f, s, pair, ...) f pair s() EACH9(f, s, __VA_ARGS__)
#define EACH11(f, s, pair, ...) f pair s() EACH10(f, s, __VA_ARGS__)
#define EACH12(f, s, pair, ...) f pair s() EACH11(f, s, __VA_ARGS__)
#define EACH13(f, s, pair, ...) f pair s() EACH12(f, s, __VA_ARGS__)
#define EACH14(f, s, pair, ...) f pair s() EACH13(f, s, __VA_ARGS__)
#define EACH15(f, s, pair, ...) f pair s() EACH14(f, s, __VA_ARGS__)
#define EACH16(f, s, pair, ...) f pair s() EACH15(f, s, __VA_ARGS__)
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */
