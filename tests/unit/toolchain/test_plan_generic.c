#include <stdlib.h>

#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"
#include "toolchain/compiler/plan.h"

#define assert_served(path) assert_true(plan_fixture_serves(path))
#define assert_hidden(path) assert_int_equal(plan_fixture_disclosure(path), DISCLOSE_EXISTENCE)
#define assert_writable(path) assert_true(plan_fixture_may_change(path))
#define assert_fixed(path) assert_false(plan_fixture_may_change(path))

static void a_project_is_open_but_for_its_dot_paths(void **state)
{
    (void)state;
    plan_fixture_shell("cd home; put p/.git/HEAD p/.env p/.conf p/sub/x p/data .ssh/id other/y");
    plan_fixture_script("home/p/sub", NULL, "cat ../.conf>.stamp");
    assert_served("home/p/data");
    assert_served("home/p/.conf");
    assert_hidden("home/p/.env");
    assert_hidden("home/p/.git/HEAD");
    assert_hidden("home/.ssh/id");
    assert_hidden("home/other/y");
    assert_writable("home/p/new/file");
    assert_writable("home/p/sub/.stamp");
    assert_fixed("home/p/.stamp");
    assert_fixed("home/p/.git/hooks/pre-commit");
    assert_fixed("home/other/y");
}

static void what_is_named_outside_is_only_read(void **state)
{
    (void)state;
    plan_fixture_shell("cd home; put p/x sets/a.csv sets/.key notes .ssh/id; echo >'my file'; "
                       "ln -s ../notes p/link");
    plan_fixture_script("home/p", NULL, "cat ~/sets/*.csv '../my file' link; ls ~ .. / ../.*");
    assert_served("home/sets/a.csv");
    assert_served("home/my file");
    assert_served("home/notes");
    assert_hidden("home/sets/.key");
    assert_hidden("home/.ssh/id");
    assert_hidden("home");
    assert_fixed("home/sets/a.csv");
    assert_fixed("home/notes");
}

static void keys_and_history_stay_closed_even_if_named(void **state)
{
    (void)state;
    plan_fixture_shell("cd home; put p/.git/HEAD p/.gitignore keys/id .aws/credentials; "
                       "ln -s keys .ssh");
    plan_fixture_script("home/p", NULL,
                        "tar c --exclude=.git -X .gitignore . ~/.aws | ssh -i ~/.ssh/id host");
    assert_served("home/p/.gitignore");
    assert_hidden("home/p/.git/HEAD");
    assert_hidden("home/.aws/credentials");
    assert_hidden("home/keys/id");
    assert_fixed("home/p/.git/hook");
}

static void a_home_is_no_project(void **state)
{
    (void)state;
    plan_fixture_shell("cd home; put in taxes.pdf");
    plan_fixture_script("home", NULL, "sort in >out; touch . ../work/a.c");
    assert_served("home/in");
    assert_hidden("home/taxes.pdf");
    assert_writable("home/out");
    assert_fixed("home/taxes.pdf");
    assert_fixed("home/.bashrc");
    assert_fixed("work/a.c");
}

static void a_program_brings_its_prefix_but_no_settings(void **state)
{
    (void)state;
    plan_fixture_shell("cd home; put .venv/pyvenv.cfg .venv/bin/x .venv/lib/m.py .cargo/bin/tool "
                       ".cargo/credentials.toml opt/bin/gen opt/share/table bin/own diary; "
                       "ln -s /bin/sh .venv/bin/py; chmod +x .cargo/bin/* opt/bin/* bin/*");
    char *path = mem_format("PATH=%s", plan_fixture_path("home/.venv/bin"));
    plan_fixture_script("work", path, "py; ~/.cargo/bin/tool; ~/opt/bin/gen; ~/bin/own");
    free(path);
    assert_served("home/.venv/lib/m.py");
    assert_served("home/.venv/pyvenv.cfg");
    assert_served("home/opt/share/table");
    assert_served("home/.cargo/bin/tool");
    assert_hidden("home/.cargo/credentials.toml");
    assert_hidden("home/diary");
    assert_fixed("home/.venv/lib/m.py");
}

static void a_command_that_uses_a_secret_runs_locally(void **state)
{
    (void)state;
    const struct plan *plan = plan_fixture_script("work", "API_KEY=0123456789", "echo $API_KEYS");
    assert_int_equal(plan->placement, PLACE_ANYWHERE);
    assert_null(strings_value(&plan->env, "API_KEY"));
    assert_int_equal(plan_fixture_script("work", "API_KEY=x", "echo ${API_KEY}")->placement,
                     PLACE_LOCAL);
    assert_int_equal(plan_fixture_script("work", "API_KEY=0123456789", "f -k0123456789")->placement,
                     PLACE_LOCAL);
}

static void mesh_pass_takes_whole_names(void **state)
{
    (void)state;
    char *entries[] = {
        "A_TOKEN=x",          "TOKEN=x",     "B_TOKEN=x", "MESH_PASS=A_TOKEN, B_TOKEN,ABSENT",
        "MESH_BUILD_TOKEN=x", "COLOUR=teal", NULL};
    struct strings env = strings_borrow(entries), names = {0};
    env_secrets_withheld(&env, &names);
    assert_int_equal(names.count, 1);
    assert_string_equal(names.items[0], "TOKEN");
    strings_free(&names);
}

static void the_job_server_is_not_sent(void **state)
{
    (void)state;
    const struct plan *plan =
        plan_fixture_script("work", "MAKEFLAGS=k -j8 --jobserver-auth=3,4 -- A=-j2", "true");
    assert_string_equal(strings_value(&plan->env, "MAKEFLAGS"), "k -- A=-j2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(a_project_is_open_but_for_its_dot_paths),
        PLAN_TEST(what_is_named_outside_is_only_read),
        PLAN_TEST(keys_and_history_stay_closed_even_if_named),
        PLAN_TEST(a_home_is_no_project),
        PLAN_TEST(a_program_brings_its_prefix_but_no_settings),
        PLAN_TEST(a_command_that_uses_a_secret_runs_locally),
        cmocka_unit_test(mesh_pass_takes_whole_names),
        PLAN_TEST(the_job_server_is_not_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
