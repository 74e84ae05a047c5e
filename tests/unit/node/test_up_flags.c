#include "tests/unit/unit.h"

#include <string.h>

#include "node/cli/up_flags.h"
#include "node/host/sysinfo.h"

static int parse(struct config *config, char **argv, struct err *err)
{
    int argc = 0;
    bool only_checks;
    while (argv[argc])
        argc++;
    *config = (struct config){0};
    if (up_flags_parse(config, &only_checks, argc, argv, err))
        return -1;
    return config_load(config, NULL, NULL, err);
}

static void the_defaults_lend_every_core(void **state)
{
    (void)state;
    struct config config;
    assert_int_equal(parse(&config, (char *[]){"up", NULL}, NULL), 0);
    assert_int_equal(config.at_start.slots, sysinfo_cpus());
    assert_int_equal(config.at_start.policy, LENDING_SHARED);
    assert_false(config.at_start.port || config.at_start.is_private ||
                 config.at_start.in_foreground);
    config_free(&config);
}

static void values_may_follow_or_be_joined(void **state)
{
    (void)state;
    struct config config;
    char *argv[] = {"up",           "--slots",    "0",          "--policy=away-only",
                    "CODE",         "--peer=a:1", "--peer",     "b",
                    "--port=65535", "--private",  "--name=x=y", "--idle-after=5",
                    "--interface",  "lo",         NULL};
    assert_int_equal(parse(&config, argv, NULL), 0);
    assert_int_equal(config.at_start.slots, 0);
    assert_int_equal(config.at_start.policy, LENDING_AWAY_ONLY);
    assert_string_equal(config.join_code, "CODE");
    assert_true(strings_contain(&config.at_start.peers, "a:1") &&
                strings_contain(&config.at_start.peers, "b"));
    assert_int_equal(config.at_start.port, 65535);
    assert_true(config.at_start.is_private);
    assert_string_equal(config.at_start.name, "x=y");
    assert_int_equal(config.at_start.idle_after_seconds, 5);
    assert_string_equal(config.at_start.interface, "lo");
    config_free(&config);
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
        {"--priv", NULL, "unknown flag '--priv'"},
        {"--check=no", NULL, "--check takes no value"},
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
        {"--off", NULL, "the administrator sets it in /etc/mesh/mesh.conf"},
        {"--store-size", "500", "--store-size: '500' needs a unit"},
        {"--task-time", "0", "is not from 1s to 30d"},
        {"--system", "--guest", "not both"},
        {"--guest", "CODE", "takes no code or key"},
        {"--chekc", NULL, "did you mean --check?"},
        {"CODE", "CODE", "more than one join code"},
        {"CODE", "--key-file=/proc/self/exe", "only one"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config config;
        struct err err;
        char *argv[] = {"up", cases[i].first, cases[i].second, NULL};
        assert_int_equal(parse(&config, argv, &err), -1);
        if (!strstr(err.text, cases[i].message))
            fail_msg("expected \"%s\" in \"%s\"", cases[i].message, err.text);
        config_free(&config);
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
