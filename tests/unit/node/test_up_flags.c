#include "tests/unit/unit.h"

#include <string.h>

#include "node/cli/up_flags.h"
#include "node/host/probe.h"

static int parse(struct settings *settings, char **argv, struct err *err)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    settings_init(settings);
    return up_flags_parse(settings, argc, argv, err);
}

static void the_defaults_lend_every_core(void **state)
{
    (void)state;
    struct settings settings;
    assert_int_equal(parse(&settings, (char *[]){"up", NULL}, NULL), 0);
    assert_int_equal(settings.slots, probe_cpus());
    assert_int_equal(settings.policy, LENDING_SHARED);
    assert_false(settings.port || settings.is_private || settings.in_foreground);
    settings_free(&settings);
}

static void values_may_follow_or_be_joined(void **state)
{
    (void)state;
    struct settings settings;
    char *argv[] = {"up",           "--slots",    "0",          "--policy=away-only",
                    "CODE",         "--peer=a:1", "--peer",     "b",
                    "--port=65535", "--private",  "--name=x=y", "--idle-after=5",
                    "--interface",  "lo",         NULL};
    assert_int_equal(parse(&settings, argv, NULL), 0);
    assert_int_equal(settings.slots, 0);
    assert_int_equal(settings.policy, LENDING_AWAY_ONLY);
    assert_string_equal(settings.join_code, "CODE");
    assert_true(strings_contain(&settings.peers, "a:1") && strings_contain(&settings.peers, "b"));
    assert_int_equal(settings.port, 65535);
    assert_true(settings.is_private);
    assert_string_equal(settings.name, "x=y");
    assert_int_equal(settings.idle_after_seconds, 5);
    assert_string_equal(settings.interface, "lo");
    settings_free(&settings);
}

static void each_mistake_is_named(void **state)
{
    (void)state;
    static const struct {
        char *first, *second;
        const char *message;
    } cases[] = {
        {"--slot=2", NULL, "unknown flag '--slot'; did you mean --slots?"},
        {"-private", NULL, "did you mean --private?"},
        {"--frobnicate", NULL, "unknown flag '--frobnicate'; see"},
        {"--", NULL, "unknown flag '--'"},
        {"--slots", NULL, "--slots needs a value"},
        {"--name", "--private", "--name needs a value"},
        {"--slots", "-1", "--slots: '-1' is not a whole number from 0 to 1024"},
        {"--slots", "2x", "'2x'"},
        {"--slots=", NULL, "--slots: ''"},
        {"--slots", "18446744073709551617", "is not a whole number"},
        {"--port", "65536", "from 1 to 65535"},
        {"--idle-after", "soon", "--idle-after: 'soon'"},
        {"--policy", "greedy", "shared, away-only and dedicated"},
        {"--private=maybe", NULL, "neither yes nor no"},
        {"--interface", "no-such-nic", "no network interface 'no-such-nic'"},
        {"--key-file", "/no/such", "cannot read '/no/such': No such file"},
        {"--key-file", "/dev/null", "not a regular file"},
        {"--name", "a\nb", "printable"},
        {"--peer=", NULL, "HOST:PORT"},
        {"CODE", "CODE", "more than one join code"},
        {"CODE", "--key-file=/proc/self/exe", "only one"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings settings;
        struct err err;
        char *argv[] = {"up", cases[i].first, cases[i].second, NULL};
        assert_int_equal(parse(&settings, argv, &err), -1);
        if (!strstr(err.text, cases[i].message))
            fail_msg("expected \"%s\" in \"%s\"", cases[i].message, err.text);
        settings_free(&settings);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_defaults_lend_every_core),
        cmocka_unit_test(values_may_follow_or_be_joined),
        cmocka_unit_test(each_mistake_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
