#include <string.h>

#include "base/json.h"
#include "tests/unit/unit.h"

static void prefixes_and_suffixes(void **state)
{
    (void)state;
    assert_true(text_starts_with("-Wall", "-W"));
    assert_false(text_starts_with("-", "-W"));
    assert_true(text_ends_with("a.c", ".c"));
    assert_false(text_ends_with("c", ".c"));
}

static void cut_text_is_terminated_and_reported(void **state)
{
    (void)state;
    char out[4];
    assert_true(text_copy(out, sizeof out, "abc"));
    assert_false(text_copy(out, sizeof out, "wxyz"));
    assert_string_equal(out, "wxy");
    assert_true(text_format(out, sizeof out, "%d", 123));
    assert_false(text_format(out, sizeof out, "%d", 4567));
    assert_string_equal(out, "456");
}

static void only_printable_utf8_is_kept(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x98\x80", "caf\xc3\xa9 \xf0\x9f\x98\x80"},
        {"\x1b[2J\n\x7f", "?[2J??"},
        {"C1 \xc2\x9b", "C1 ??"},
        {"break \xe2\x80\xa8", "break ???"},
        {"overlong \xc0\xaf", "overlong ??"},
        {"surrogate \xed\xa0\x80", "surrogate ???"},
        {"too high \xf4\x90\x80\x80", "too high ????"},
        {"cut \xe2\x82", "cut ??"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[32];
        text_copy(text, sizeof text, cases[i][0]);
        text_make_printable(text);
        assert_string_equal(text, cases[i][1]);
    }
}

static void json_strings_are_escaped(void **state)
{
    (void)state;
    struct buf out = {0};
    json_t *list = json_array();
    json_put_text(list, NULL, "\"\\\n\xc3\xa9\xff");
    json_put_text(list, NULL, NULL);
    json_finish(list, &out);
    assert_string_equal(buf_text(&out), "[\"\\\"\\\\\\n\\u00E9\\uFFFD\", null]\n");
    buf_free(&out);
}

static void a_list_ends_in_null_as_it_grows(void **state)
{
    (void)state;
    struct strings list = {0};
    for (size_t i = 0; i < 40; i++) {
        strings_adopt(&list, mem_format("V%zu=%zu", 39 - i, i));
        assert_int_equal(list.count, i + 1);
        assert_null(list.items[list.count]);
    }
    assert_true(strings_contain(&list, "V39=0"));
    assert_false(strings_contain(&list, "V39"));
    assert_string_equal(strings_value(&list, "V1"), "38");
    assert_null(strings_value(&list, "V"));
    strings_free(&list);
    assert_int_equal(list.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prefixes_and_suffixes),
        cmocka_unit_test(cut_text_is_terminated_and_reported),
        cmocka_unit_test(only_printable_utf8_is_kept),
        cmocka_unit_test(json_strings_are_escaped),
        cmocka_unit_test(a_list_ends_in_null_as_it_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
