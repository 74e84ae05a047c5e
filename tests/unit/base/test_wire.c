#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/wire.h"
#include "tests/unit/unit.h"

static struct buf sample_message(void)
{
    struct buf bytes = {0};
    struct strings words = {0};
    strings_add(&words, "gcc");
    strings_add(&words, "");
    strings_add(&words, "caf\xe9");
    struct wire_out out = wire_begin_message(&bytes, 7);
    wire_put_uint(&out, "big", UINT64_MAX);
    wire_put_int(&out, "least", INT64_MIN);
    wire_put_bool(&out, "yes", true);
    wire_put_text(&out, "name", "pc1");
    wire_put_bytes(&out, "raw", span_of("a\0b", 3));
    wire_put_strings(&out, "words", &words);
    struct wire_out list = wire_put_array(&out, "list");
    for (unsigned i = 0; i < 3; i++) {
        struct wire_out item = wire_put_map(&list, NULL);
        wire_put_uint(&item, "n", 1000 * i);
    }
    strings_free(&words);
    return bytes;
}

static void assert_refused(struct span bytes, const char *cause)
{
    struct wire_doc doc;
    struct err err;
    assert_int_equal(wire_parse(&doc, bytes, &err), -1);
    assert_non_null(strstr(err.text, cause));
}

static void values_survive_the_trip(void **state)
{
    (void)state;
    struct buf bytes = sample_message();
    struct strings words = {0};
    struct wire_doc doc;
    char name[4];
    assert_int_equal(wire_parse(&doc, buf_span(&bytes), NULL), 0);
    assert_int_equal(wire_type(&doc.root), 7);
    assert_true(wire_as_uint(wire_get(&doc.root, "big")) == UINT64_MAX);
    assert_true(wire_as_int(wire_get(&doc.root, "least")) == INT64_MIN);
    assert_true(wire_as_bool(wire_get(&doc.root, "yes")));
    assert_true(span_to_text(wire_as_bytes(wire_get(&doc.root, "name")), name, sizeof name));
    assert_string_equal(name, "pc1");
    assert_true(span_to_bytes(wire_as_bytes(wire_get(&doc.root, "raw")), name, 3));
    assert_memory_equal(name, "a\0b", 3);
    assert_true(wire_as_strings(wire_get(&doc.root, "words"), &words, 3));
    assert_int_equal(words.count, 3);
    assert_string_equal(words.items[2], "caf\xe9");
    assert_int_equal(wire_as_uint(wire_get(wire_at(wire_get(&doc.root, "list"), 2), "n")), 2000);
    strings_free(&words);
    wire_doc_free(&doc);
    buf_free(&bytes);
}

static void readers_turn_down_what_does_not_fit(void **state)
{
    (void)state;
    struct buf bytes = sample_message();
    struct strings words = {0};
    struct wire_doc doc;
    char text[8] = "stale";
    assert_int_equal(wire_parse(&doc, buf_span(&bytes), NULL), 0);
    assert_null(wire_get(&doc.root, "nam"));
    assert_null(wire_get(NULL, "name"));
    assert_null(wire_at(wire_get(&doc.root, "list"), 3));
    assert_int_equal(wire_count(&doc.root), 0);
    assert_int_equal(wire_as_uint(wire_get(&doc.root, "least")), 0);
    assert_true(wire_as_int(wire_get(&doc.root, "big")) == INT64_MAX);
    assert_false(wire_as_bool(wire_get(&doc.root, "t")));
    assert_false(span_to_bytes(wire_as_bytes(wire_get(&doc.root, "raw")), text, 2));
    assert_false(span_to_text(wire_as_bytes(wire_get(&doc.root, "name")), text, 3));
    assert_false(span_to_text(wire_as_bytes(wire_get(&doc.root, "raw")), text, sizeof text));
    assert_string_equal(text, "");
    assert_false(wire_as_strings(wire_get(&doc.root, "words"), &words, 2));
    assert_false(wire_as_strings(wire_get(&doc.root, "list"), &words, 3));
    wire_doc_free(&doc);
    buf_free(&bytes);
}

static void only_one_whole_map_is_a_message(void **state)
{
    (void)state;
    struct buf bytes = sample_message();
    for (size_t size = 0; size < bytes.size; size++)
        assert_refused(span_of(bytes.data, size), "cut short");
    buf_append(&bytes, "\x01", 1);
    assert_refused(buf_span(&bytes), "follow");
    assert_refused(span_of_text("\x91\x01"), "not a msgpack map");
    assert_refused(span_of_text("\x81\x01\xc1"), "not a msgpack map");
    assert_refused(span_of_text("\xdf\xff\xff\xff\xff"), "cut short");
    buf_free(&bytes);
}

static void nesting_is_bounded(void **state)
{
    (void)state;
    uint8_t bytes[LIMIT_WIRE_DEPTH + 3] = {0x81, 0x01};
    struct wire_doc doc;
    memset(bytes + 2, 0x91, LIMIT_WIRE_DEPTH - 1);
    assert_int_equal(wire_parse(&doc, span_of(bytes, sizeof bytes - 1), NULL), 0);
    wire_doc_free(&doc);
    bytes[LIMIT_WIRE_DEPTH + 1] = 0x91;
    assert_refused(span_of(bytes, sizeof bytes), "nested");
}

static void the_number_of_values_is_bounded(void **state)
{
    (void)state;
    struct buf bytes = {0};
    struct wire_out out = wire_begin(&bytes), list = wire_put_array(&out, "list");
    for (int i = 0; i < LIMIT_WIRE_VALUES; i++)
        wire_put_bool(&list, NULL, true);
    assert_refused(buf_span(&bytes), "values");
    buf_free(&bytes);
}

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33);
}

/* An allocation of the exact size, so that a sanitizer sees any read past the end. */
static uint8_t *mutate(struct span original, uint64_t seed, size_t *size)
{
    *size = next_random(&seed) % 8 ? original.size : 1 + next_random(&seed) % original.size;
    uint8_t *bytes = memcpy(mem_new(*size), original.data, *size);
    for (uint32_t edits = 1 + next_random(&seed) % 3; edits; edits--) {
        size_t at = next_random(&seed) % *size;
        bytes[at] = (uint8_t)next_random(&seed);
    }
    return bytes;
}

static void mutated_messages_are_refused_or_safe_to_read(void **state)
{
    (void)state;
    enum {
        ROUNDS = 50000
    };
    struct buf original = sample_message();
    unsigned accepted = 0;
    for (unsigned seed = 0; seed < ROUNDS; seed++) {
        size_t size;
        uint8_t *bytes = mutate(buf_span(&original), seed, &size);
        struct wire_doc doc;
        struct err err = {0};
        if (!wire_parse(&doc, span_of(bytes, size), &err)) {
            struct strings words = {0};
            struct span raw = wire_as_bytes(wire_get(&doc.root, "raw"));
            if (raw.size && (raw.data < bytes || raw.data + raw.size > bytes + size))
                fail_msg("seed %u: a value lies outside the message", seed);
            if (wire_count(wire_get(&doc.root, "list")) > size)
                fail_msg("seed %u: more items than bytes", seed);
            wire_as_strings(wire_get(&doc.root, "words"), &words, 100);
            strings_free(&words);
            wire_doc_free(&doc);
            accepted++;
        } else if (!err.text[0]) {
            fail_msg("seed %u: refused without a cause", seed);
        }
        free(bytes);
    }
    assert_in_range(accepted, ROUNDS / 20, ROUNDS - ROUNDS / 20);
    buf_free(&original);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_survive_the_trip),
        cmocka_unit_test(readers_turn_down_what_does_not_fit),
        cmocka_unit_test(only_one_whole_map_is_a_message),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(the_number_of_values_is_bounded),
        cmocka_unit_test(mutated_messages_are_refused_or_safe_to_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
