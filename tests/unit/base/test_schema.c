#include <string.h>

#include "base/json.h"
#include "base/schema.h"
#include "tests/unit/unit.h"

enum colour {
    RED,
    GREEN,
    BLUE
};

struct sample {
    bool flag;
    uint16_t port;
    int status;
    enum colour colour;
    char name[8];
    struct {
        uint8_t bytes[4];
    } id;
    struct strings words;
    uint64_t rare;
};

SCHEMA(sample, FIELD("flag", flag), FIELD("port", port), FIELD("status", status),
       FIELD("colour", colour, .max = BLUE), FIELD("name", name, .is_printable = true),
       FIELD("id", id), FIELD("words", words, .max = 2), FIELD("rare", rare, .is_optional = true));

/* The same keys with wider types, as a faulty peer might send them. */
MESSAGE(oversized, 7, (uint64_t, port), (int64_t, status), (uint32_t, colour), (struct span, name),
        (struct span, id, .is_optional = true), (const wire_value *, words));

static struct wire_doc parse(const struct buf *bytes)
{
    struct wire_doc doc;
    struct err err;
    assert_int_equal(wire_parse(&doc, buf_span(bytes), &err), 0);
    return doc;
}

static void a_record_is_read_as_it_was_written(void **state)
{
    (void)state;
    char *words[] = {"gcc", "", NULL};
    struct sample sent = {true, 80, -9, GREEN, "pc\x1b", {{1, 2, 3, 4}}, strings_borrow(words), 0};
    struct sample got = {.rare = 1};
    struct buf bytes = {0};
    struct wire_out out = wire_begin(&bytes);
    WIRE_WRITE(&out, sample, &sent);
    assert_false(span_holds(buf_span(&bytes), "rare"));
    struct wire_doc doc = parse(&bytes);
    assert_true(WIRE_READ_INTO(sample, &doc.root, &got));
    assert_true(got.flag && got.port == 80 && got.status == -9 && got.colour == GREEN && !got.rare);
    assert_string_equal(got.name, "pc?");
    assert_memory_equal(&got.id, &sent.id, sizeof got.id);
    assert_int_equal(got.words.count, 2);
    strings_free(&got.words);
    wire_doc_free(&doc);
    buf_free(&bytes);
}

static bool is_whole(const char *name, const char *id, size_t word_count)
{
    struct buf bytes = {0};
    struct wire_out out =
        WIRE_BEGIN(&bytes, oversized, .port = 1 << 20, .status = INT64_MIN, .colour = 9,
                   .name = span_of_text(name), .id = span_of_text(id));
    struct wire_out words = wire_put_array(&out, WIRE_KEY(oversized, words));
    for (size_t i = 0; i < word_count; i++)
        wire_put_text(&words, NULL, "word");
    struct wire_doc doc = parse(&bytes);
    assert_int_equal(wire_type(&doc.root), 7);
    assert_int_equal(wire_count(WIRE_READ(oversized, &doc.root).words), word_count);
    struct sample got = {0};
    bool is_whole = WIRE_READ_INTO(sample, &doc.root, &got);
    assert_true(got.port == UINT16_MAX && got.status == INT32_MIN && got.colour == BLUE);
    strings_free(&got.words);
    wire_doc_free(&doc);
    buf_free(&bytes);
    return is_whole;
}

static void numbers_saturate_and_the_rest_must_fit(void **state)
{
    (void)state;
    assert_true(is_whole("1234567", "1234", 2));
    assert_false(is_whole("12345678", "1234", 2));
    assert_false(is_whole("1234567", "123", 2));
    assert_false(is_whole("1234567", "1234", 3));
}

static void json_is_one_line_of_ascii(void **state)
{
    (void)state;
    json_t *object = json_object();
    json_put_text(object, "text", "\"\n\x1b caf\xe9 \xc2\x9b");
    json_put_uint(object, "most", UINT64_MAX);
    json_t *list = json_put(object, "list", json_array());
    json_put_real(list, NULL, 0.1 + 0.2);
    json_put_text(list, NULL, NULL);
    struct buf out = {0};
    json_finish(object, &out);
    assert_string_equal(buf_text(&out), "{\"text\": \"\\\"\\n\\u001B caf\\uFFFD \\u009B\", "
                                        "\"most\": 9223372036854775807, \"list\": [0.3, null]}\n");
    buf_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_is_read_as_it_was_written),
        cmocka_unit_test(numbers_saturate_and_the_rest_must_fit),
        cmocka_unit_test(json_is_one_line_of_ascii),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
