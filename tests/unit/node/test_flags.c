#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>

#include "node/config/flags.h"
#include "node/config/units.h"

static bool wants_json, is_yes;
static uint32_t seconds, jobs;
static char line[200], *argv[16];
static struct err err;

/* Splits `words` into `argv` at spaces. */
static int parse(const char *words, int most_operands)
{
    const struct flag flags[] = {
        {"json", .is_given = &wants_json},
        {"y", .is_given = &is_yes},
        {"timeout", .value_name = "DURATION", .parse = units_parse_seconds, 1, DAY, &seconds},
        {"n", .value_name = "N", .parse = units_parse_count, 1, 9, &jobs},
        {"secret", .is_hidden = true},
        {0}};
    int argc = 0;
    wants_json = is_yes = false;
    seconds = jobs = 0;
    text_format(line, sizeof line, "demo %s", words);
    for (char *rest = line; (argv[argc] = strsep(&rest, " "));)
        argc++;
    return flags_parse(argc, argv, flags, most_operands, NULL, &err);
}

static void flags_and_operands_may_mix(void **state)
{
    (void)state;
    setenv("POSIXLY_CORRECT", "1", 1);
    assert_int_equal(parse("a --timeout 2m - -yn3 -- --json", FLAGS_ANY_OPERANDS), 3);
    unsetenv("POSIXLY_CORRECT");
    assert_true(is_yes && !wants_json && seconds == 120 && jobs == 3);
    assert_string_equal(argv[1], "a");
    assert_string_equal(argv[2], "-");
    assert_string_equal(argv[3], "--json");
    assert_null(argv[4]);
    assert_int_equal(parse("-n=4", 0), 0);
    assert_int_equal(jobs, 4);
}

static void a_command_keeps_its_own_flags(void **state)
{
    (void)state;
    assert_int_equal(parse("--timeout=5 make --json -- -k", FLAGS_THEN_COMMAND), 4);
    assert_true(!wants_json && seconds == 5);
    assert_string_equal(argv[1], "make");
    assert_string_equal(argv[3], "--");
    assert_int_equal(parse("-- -y", FLAGS_THEN_COMMAND), 1);
    assert_false(is_yes);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--jso", "unknown flag '--jso'; did you mean --json?"},
        {"--t=5", "unknown flag '--t'; see `mesh help demo`"},
        {"--time", "unknown flag '--time'; see `mesh help demo`"},
        {"--=", "unknown flag '--'; see `mesh help demo`"},
        {"-json", "unknown flag '-json'; did you mean --json?"},
        {"--y", "unknown flag '--y'; see `mesh help demo`"},
        {"--secre", "unknown flag '--secre'; see `mesh help demo`"},
        {"-\033[2J", "unknown flag '-?[2J'; see `mesh help demo`"},
        {"-\xc3\xa9", "unknown flag '-\xc3\xa9'; see `mesh help demo`"},
        {"--json=no", "--json takes no value"},
        {"--timeout", "--timeout needs a value: --timeout DURATION"},
        {"-n --json", "-n needs a value: -n N"},
        {"-n 10", "-n: '10' is not a whole number from 1 to 9"},
        {"a b", "unexpected argument 'b'; see `mesh help demo`"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(parse(cases[i][0], 1), -1);
        assert_string_equal(err.text, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flags_and_operands_may_mix),
        cmocka_unit_test(a_command_keeps_its_own_flags),
        cmocka_unit_test(each_mistake_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
