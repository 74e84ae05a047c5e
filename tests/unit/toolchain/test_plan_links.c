#include <string.h>

#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"
#include "toolchain/compiler/estimate.h"

static void expect_local(const char *line, const char *reason)
{
    const struct plan *plan = plan_fixture_plan(line);
    if (plan->placement == PLACE_ANYWHERE || !strstr(plan->reason, reason))
        fail_msg("`%s` got placement %d: %s", line, plan->placement, plan->reason);
}

static void some_links_run_locally(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"gcc a.o", "quicker here"},
        {"MESH_LINK=local gcc -flto a.o", "MESH_LINK=local"},
        {"MESH_LINK=home gcc a.c", "MESH_LINK=home"},
        {"MESH_LINK=remot gcc a.o", "is not auto, remote or local"},
        {"MESH_LINK=remote gcc conftest.c", "configure test"},
        {"MESH_LINK=remote gcc conftest.o", "configure test"},
        {"MESH_LINK=remote gcc absent.o", "missing"},
        {"MESH_LINK=remote gcc a.go", "not C"},
        {"MESH_LINK=remote gcc a.o -o a.o", "an input too"},
        {"MESH_LINK=remote gcc a.o -Wl,--stats", "this machine"},
        {"MESH_LINK=remote gcc a.o -Wl,-Map,-", "standard output"},
        {"MESH_LINK=remote gcc a.o -Wl,--thinlto-cache-dir=x", "share"},
        {"MESH_LINK=remote gcc a.o -Wl,-T,pipe", "stream"},
        {"MAKEFLAGS=--jobserver-auth=3,4 gcc -flto a.o", "jobserver"},
        {"MAKEFLAGS=--jobserver-auth=fifo:/tmp/GMfifo1 gcc -flto a.o", "jobserver"},
    };
    plan_fixture_shell("cd work; put a.o a.go conftest.c conftest.o; mkfifo pipe");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_local(cases[i][0], cases[i][1]);
    plan_fixture_remote("work", "MAKEFLAGS=--jobserver-auth=3,4 gcc -flto=auto a.o");
}

static void a_linkers_variables_go_with_links_alone(void **state)
{
    (void)state;
    plan_fixture_shell("cd work; put a.o");
    const struct plan *plan = plan_fixture_remote("work", "ELF_PACKAGE_METADATA={} gcc -flto a.o");
    assert_string_equal(strings_value(&plan->env, "ELF_PACKAGE_METADATA"), "{}");
    plan = plan_fixture_remote("work", "ELF_PACKAGE_METADATA={} gcc -c a.c");
    assert_null(strings_value(&plan->env, "ELF_PACKAGE_METADATA"));
}

static void a_link_changes_only_its_outputs(void **state)
{
    (void)state;
    plan_fixture_shell("cd work; put a.o");
    const struct plan *plan = plan_fixture_remote(
        "work", "MESH_LINK=remote gcc a.o -Wl,-Map,x.map -Xlinker --dependency-file=x.d");
    assert_int_equal(plan->sources.count, 0);
    assert_string_equal(plan_name(plan), plan_fixture_path("work/a.out"));
    assert_true(plan_fixture_may_change("work/x.map") && plan_fixture_may_change("work/x.d"));
    assert_false(plan_fixture_may_change("work/a.o"));
    plan_fixture_remote("work", "gcc a.c -o x");
    assert_false(plan_fixture_may_change("work/a.o") || plan_fixture_may_change("work/a.out"));
    plan_fixture_remote("work", "gcc -c a.c -Wl,-Map,x.map,--stats");
    assert_false(plan_fixture_may_change("work/x.map"));
}

static void a_link_is_served_what_it_names(void **state)
{
    (void)state;
    plan_fixture_shell("put work/a.o home/libz.a home/notes home/.hidden/libh.a home/run/libr.so.1 "
                       "home/run/notes home/.conan/lib/libc.a home/exports");
    const struct plan *plan = plan_fixture_remote(
        "work", "MESH_LINK=remote LD_RUN_PATH=%/home/run gcc a.o -L%/home/.conan/lib -lc "
                "-Wl,-soname,%/home/notes");
    assert_true(strings_contain(&plan->link.inputs, plan_fixture_path("home/.conan/lib/libc.a")));
    assert_non_null(strings_value(&plan->env, "LD_RUN_PATH"));
    assert_true(plan_fixture_serves("home/.conan/lib/libc.a"));
    assert_true(plan_fixture_serves("home/run/libr.so.1"));
    assert_false(plan_fixture_serves("home/run/notes") || plan_fixture_serves("home/notes"));
    assert_false(plan_fixture_serves("home/libz.a"));
    plan_fixture_remote(
        "work", "MESH_LINK=remote gcc a.o -L%/home -lz -Wl,--version-script=%/home/exports");
    assert_true(plan_fixture_serves("home/libz.a") && plan_fixture_serves("home/exports"));
    assert_false(plan_fixture_serves("home/notes") || plan_fixture_serves("home/.hidden/libh.a"));
    assert_null(strings_value(&plan_fixture_plan("LD_RUN_PATH=x gcc -c a.c")->env, "LD_RUN_PATH"));
}

static void a_local_run_sets_much_memory_aside_for_what_it_has_not_seen(void **state)
{
    (void)state;
    struct estimates estimates = {0};
    assert_true(estimates_most_mb(&estimates, plan_fixture_remote("work", "gcc -c a.c")) > 200);
    assert_true(estimates_most_mb(&estimates, plan_fixture_plan("gcc -flto a.o")) > 500);
    assert_true(estimates_most_mb(&estimates, plan_fixture_plan("gcc -E a.c")) > 500);
    const struct plan *plan = plan_fixture_remote("work", "gcc -x c++ -c a.c");
    uint32_t unseen_mb = estimates_most_mb(&estimates, plan);
    assert_true(unseen_mb > 700);
    estimates_learn(&estimates, plan, (struct estimate){100, 20});
    assert_in_range(estimates_most_mb(&estimates, plan), 400, unseen_mb - 1);
    estimates_learn(&estimates, plan, (struct estimate){100, 2000});
    assert_true(estimates_most_mb(&estimates, plan) > 2000);
    estimates_free(&estimates);
}

static void only_a_slow_link_is_worth_sending(void **state)
{
    (void)state;
    struct estimates estimates = {0};
    plan_fixture_shell("cd work; truncate -s 2M big.o; truncate -s 300M huge.o");
    assert_false(
        estimates_link_is_worth_sending(&estimates, plan_fixture_remote("work", "gcc a.c")));
    assert_true(estimates_link_is_worth_sending(&estimates, plan_fixture_plan("gcc -flto big.o")));
    const struct plan *plan = plan_fixture_remote("work", "gcc big.o");
    assert_false(estimates_link_is_worth_sending(&estimates, plan));
    estimates_learn_duration(&estimates, plan_name(plan), 5000);
    assert_true(estimates_link_is_worth_sending(&estimates, plan));
    assert_false(estimates_link_is_worth_sending(&estimates, plan_fixture_plan("gcc huge.o")));
    estimates_free(&estimates);
}

static void precompiled_headers_lie_beside_their_sources(void **state)
{
    (void)state;
    plan_fixture_shell("put work/include/a.h");
    assert_int_equal(plan_fixture_remote("work", "gcc include/a.h")->product, PRODUCT_PRECOMPILED);
    assert_true(plan_fixture_may_change("work/include/a.h.gch"));
    assert_false(plan_fixture_may_change("work/a.o") || plan_fixture_may_change("work/a.out"));
}

static void gcc_writes_modules_where_its_mapper_says(void **state)
{
    (void)state;
    plan_fixture_shell("cd work; put m.cc; printf '$root out\\nm m.gcm\\nn ../a.c\\n' >mapper");
    assert_true(plan_fixture_remote("work", "gcc -fmodules-ts -c m.cc")->stamps_modules);
    assert_true(plan_fixture_may_change("work/gcm.cache/m.gcm"));
    assert_false(plan_fixture_plan("gcc -fmodules-ts -DNOW=__TIME__ -c m.cc")->stamps_modules);
    plan_fixture_remote("work", "CXX_MODULE_MAPPER=mapper gcc -fmodules-ts -c m.cc");
    assert_true(plan_fixture_may_change("work/out/m.gcm"));
    assert_false(plan_fixture_may_change("work/gcm.cache/m.gcm"));
    assert_false(plan_fixture_may_change("work/a.c"));
    expect_local("gcc -fmodules-ts -fmodule-mapper=|server -c m.cc", "talks to");
    expect_local("CXX_MODULE_MAPPER==socket gcc -fmodules-ts -c m.cc", "talks to");
}

static void clang_makes_only_explicit_modules(void **state)
{
    (void)state;
    plan_fixture_need("clang");
    plan_fixture_shell("put work/m.cppm");
    plan_fixture_remote("work", "clang --precompile m.cppm");
    assert_true(plan_fixture_may_change("work/m.pcm"));
    plan_fixture_remote("work", "clang -fmodule-output -c m.cppm -o out/x.o");
    assert_true(plan_fixture_may_change("work/out/x.pcm"));
    expect_local("clang -fmodules -c a.c", "shared cache");
}

static void a_module_scan_runs_remotely(void **state)
{
    (void)state;
    const struct plan *plan = plan_fixture_remote(
        "work", "gcc -E -x c++ a.c -MD -MF a.d -fdeps-file=a.ddi -fdeps-format=p1689r5 -o a.i");
    assert_int_equal(plan->product, PRODUCT_SCAN);
    assert_true(plan_fixture_may_change("work/a.ddi") && plan_fixture_may_change("work/a.i"));
    plan_fixture_remote("work", "gcc -c a.c -MD -fdeps-format=p1689r5 -o out/a.c.o");
    assert_true(plan_fixture_may_change("work/out/a.c.ddi"));
    expect_local("gcc -E a.c -o a.i", "preprocesses");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(some_links_run_locally),
        PLAN_TEST(a_linkers_variables_go_with_links_alone),
        PLAN_TEST(a_link_changes_only_its_outputs),
        PLAN_TEST(a_link_is_served_what_it_names),
        PLAN_TEST(only_a_slow_link_is_worth_sending),
        PLAN_TEST(a_local_run_sets_much_memory_aside_for_what_it_has_not_seen),
        PLAN_TEST(precompiled_headers_lie_beside_their_sources),
        PLAN_TEST(gcc_writes_modules_where_its_mapper_says),
        PLAN_TEST(clang_makes_only_explicit_modules),
        PLAN_TEST(a_module_scan_runs_remotely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
