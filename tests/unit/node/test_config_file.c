#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "node/config/config_parse.h"

static void assert_reads(struct span bytes, const char *key, const char *expected)
{
    struct config_layer layer = {0};
    struct settings settings;
    struct err err;
    const struct setting *setting = settings_find(span_of_text(key));
    if (config_parse(&layer, bytes, "/etc/m.conf", true, &err))
        fail_msg("%s", err.text);
    settings_init(&settings);
    config_layer_apply(&layer, setting, &settings);
    char *shown = settings_show(&settings, setting);
    assert_string_equal(shown, expected);
    free(shown);
    settings_free(&settings);
    config_layer_free(&layer);
}

static void a_line_reads_the_same_however_it_is_typed(void **state)
{
    (void)state;
    static const char *const files[] = {
        "idle-after=90",
        "\xef\xbb\xbfidle-after = 90\r\n",
        "# a\r; b\ridle-after = 90\r",
        "[Mesh]\nVersion = 1\n\n \tIDLE_AFTER\t=  90 \n",
        "Idle After = 1m30s # soon",
        "idle-after: \"1.5 Minutes\" ; soon",
        "--idle-after 90s",
        "idle-after\u00a0=\u00a0\u201c90\u201d",
        "idle-after = 5\nidle-after = '90'",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_reads(span_of_text(files[i]), "idle-after", "1m30s");
}

static struct buf as_utf16(const uint16_t *text, bool is_big_endian)
{
    struct buf bytes = {0};
    for (; *text; text++) {
        uint8_t halves[] = {(uint8_t)*text, (uint8_t)(*text >> 8), (uint8_t)*text};
        buf_append(&bytes, halves + is_big_endian, 2);
    }
    return bytes;
}

static void assert_refused(struct span bytes, const char *start, const char *cause)
{
    struct config_layer layer = {0};
    struct err err;
    assert_int_equal(config_parse(&layer, bytes, "f", true, &err), -1);
    if (!text_starts_with(err.text, start) || !strstr(err.text, cause))
        fail_msg("expected \"%s\" and \"%s\" in \"%s\"", start, cause, err.text);
}

static void utf16_is_read_in_either_order_if_it_is_whole_and_marked(void **state)
{
    (void)state;
    for (int order = 0; order < 2; order++) {
        struct buf bytes = as_utf16(u"\uFEFF# \u20ac\r\nname = B\u00fcro \U0001F427\r\n", order);
        assert_reads(buf_span(&bytes), "name", "B\u00fcro \U0001F427");
        assert_reads(span_of(bytes.data, 2), "name", "");
        assert_refused(span_of(bytes.data + 2, bytes.size - 2),
                       "f:1: ", "without a byte-order mark");
        assert_refused(span_of(bytes.data, bytes.size - 6), "f:2: ", "cut short");
        buf_printf(&bytes, "slots = 10\n"); /* as `echo >>` would add it */
        assert_refused(buf_span(&bytes), "f:3: ", "damaged");
        buf_free(&bytes);
    }
}

static void values_take_their_plainest_form(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"off", "off", "yes"},
        {"OFF = On", "off", "yes"},
        {"off = off", "off", "no"},
        {"private = TRUE", "private", "yes"},
        {"policy = Away_Only", "policy", "away-only"},
        {"max-priority = Real-Time", "max-priority", "realtime"},
        {"store-size = 1.5 GiB", "store-size", "1536M"},
        {"store-size = 4096m", "store-size", "4G"},
        {"memory-reserve = Auto", "memory-reserve", "auto"},
        {"memory-reserve = 0", "memory-reserve", "1M"},
        {"group = \"Domain Users\"", "group", "Domain Users"},
        {"name = 'pc #1' # one", "name", "pc #1"},
        {"peer = a:1, b\npeer [::1]:2", "peer", "a:1, b, [::1]:2"},
        {"key-file = room.key", "key-file", "/etc/room.key"},
        {"hours = 22-6", "hours", "mon-sun 00:00-06:00 22:00-24:00"},
        {"hours = Mon - Fri 18:00 - 8:00 ; weekends # x", "hours",
         "mon 18:00-24:00; tue-fri 00:00-08:00 18:00-24:00; sat-sun 00:00-24:00"},
        {"hours = sunday 11pm to 12:30AM", "hours", "mon 00:00-00:30; sun 23:00-24:00"},
        {"hours = sat-mon 9-10\nhours = wed,thurs 1-2,3-4", "hours",
         "mon 09:00-10:00; wed-thu 01:00-02:00 03:00-04:00; sat-sun 09:00-10:00"},
        {"hours = never", "hours", "never"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *again = mem_format("%s = \"%s\"", cases[i][1], cases[i][2]);
        assert_reads(span_of_text(cases[i][0]), cases[i][1], cases[i][2]);
        assert_reads(span_of_text(again), cases[i][1], cases[i][2]);
        free(again);
    }
}

static void hours_include_their_first_minute_but_not_their_last(void **state)
{
    (void)state;
    struct hours hours = {0};
    assert_true(hours_contain(&hours, &(struct tm){.tm_wday = 3}));
    assert_int_equal(hours_add(&hours, "sun 22:00-06:00", NULL), 0);
    assert_false(hours_contain(&hours, &(struct tm){.tm_wday = 0, .tm_hour = 21, .tm_min = 59}));
    assert_true(hours_contain(&hours, &(struct tm){.tm_wday = 0, .tm_hour = 22}));
    assert_true(hours_contain(&hours, &(struct tm){.tm_wday = 1, .tm_hour = 5, .tm_min = 59}));
    assert_false(hours_contain(&hours, &(struct tm){.tm_wday = 1, .tm_hour = 6}));
}

static void a_bad_line_is_named_and_changes_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"polcy = shared", "unknown key 'polcy'; did you mean policy?"},
        {"lending-hours = 1-2", "did you mean hours?"},
        {"= 3", "expected KEY = VALUE"},
        {"system = yes", "command line only"},
        {"version = 2", "reads version 1"},
        {"slots", "slots needs a value"},
        {"off =", "off needs a value"},
        {"off = maybe", "off: 'maybe' is neither yes nor no"},
        {"name = \"a", "not closed"},
        {"name = \"a\" b", "follows the closing quote"},
        {"store-size = 500", "needs a unit"},
        {"store-size = 1,5G", "is not a size"},
        {"store-size = 99999999999999999999G", "is not from 1M to 1024G"},
        {"task-time = 1h30", "is not a duration"},
        {"task-time = -5", "is not a duration"},
        {"hours = 25:00-08:00", "is not a range"},
        {"hours = 1800-0800", "is not a range"},
        {"hours = mon 9", "is not a range"},
        {"hours = 8-8", "is empty"},
        {"hours = 18-8 mon-fri", "put days before"},
        {"hours = mon-fry", "'mon-fry' is not a day"},
    };
    struct config_layer layer = {0};
    struct err err;
    assert_int_equal(config_parse(&layer, span_of_text("slots=1"), "f", true, &err), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text = mem_format("slots = 2\r\n\r\n%s\r\n", cases[i][0]);
        assert_int_equal(config_parse(&layer, span_of_text(text), "f", true, &err), -1);
        if (!text_starts_with(err.text, "f:3: ") || !strstr(err.text, cases[i][1]))
            fail_msg("expected \"%s\" in \"%s\"", cases[i][1], err.text);
        free(text);
    }
    assert_int_equal(config_parse(&layer, span_of("#a\n#\0off", 8), "f", true, &err), -1);
    assert_true(text_starts_with(err.text, "f:2: this is not text"));
    assert_int_equal(config_parse(&layer, span_of_text("off = no"), "f", false, &err), -1);
    assert_string_equal(err.text, "f:1: only the administrator's file may set off");
    assert_string_equal(layer.entries.items[0].value, "1");
    config_layer_free(&layer);
}

static void a_damaged_file_is_read_or_refused_by_line(void **state)
{
    (void)state;
    static const char sample[] = "hours = mon-fri 18:00-8pm; sat\nname='a' #b\ntask time = 1.5h\n";
    static const char noise[] = "\0\xff\xfe\r\n \"'#;=:-.,09am";
    unsigned seed = 1, refused = 0;
    for (int round = 0; round < 3000; round++) {
        char bytes[sizeof sample];
        struct config_layer layer = {0};
        struct err err;
        memcpy(bytes, sample, sizeof bytes);
        for (int i = 0; i < 2; i++)
            bytes[rand_r(&seed) % sizeof bytes] = noise[rand_r(&seed) % sizeof noise];
        if (config_parse(&layer, span_of(bytes, rand_r(&seed) % sizeof bytes), "f", true, &err)) {
            assert_true(text_starts_with(err.text, "f:") && !layer.entries.count);
            refused++;
        }
        config_layer_free(&layer);
    }
    assert_in_range(refused, 1, 2999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_reads_the_same_however_it_is_typed),
        cmocka_unit_test(utf16_is_read_in_either_order_if_it_is_whole_and_marked),
        cmocka_unit_test(values_take_their_plainest_form),
        cmocka_unit_test(hours_include_their_first_minute_but_not_their_last),
        cmocka_unit_test(a_bad_line_is_named_and_changes_nothing),
        cmocka_unit_test(a_damaged_file_is_read_or_refused_by_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
