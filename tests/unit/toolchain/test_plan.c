#include <string.h>

#include "tests/unit/toolchain/plan_fixture.h"
#include "tests/unit/unit.h"

static void expect(const char *line, enum plan_placement placement, const char *reason)
{
    const struct plan *plan = plan_fixture_plan(line);
    if (plan->placement != placement || !strstr(plan->reason, reason))
        fail_msg("`%s` got placement %d: %s", line, plan->placement, plan->reason);
}

static void compiles_run_remotely(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "gcc -c a.c",
        "gcc -S a.c b.cc",
        "gcc --compile a.c --output=x.o",
        "gcc -c c.S d.i",
        "gcc -x c -c text -x none b.cc",
        "gcc -u -L -DPICK=1 -c a.c",
        "gcc -I headers.c -D PICK=3 -MMD -MT -E -c a.c",
        "gcc --param max-inline-insns-auto=9 -Xassembler -v -Xlinker -E -c a.c",
        "gcc -Wp,-MD,-E -c a.c",
        "gcc -c a.c -o absent/a.o",
        "LD_PRELOAD= gcc -c a.c",
        "TZ=UTC0 gcc -c a.c",
    };
    plan_fixture_shell("cd work; put b.cc c.S d.i text");
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        plan_fixture_remote("work", lines[i]);
    assert_false(plan_fixture_plan("gcc -c a.c")->is_cxx);
    assert_true(plan_fixture_plan("gcc -c b.cc")->is_cxx);
}

static void the_rest_runs_locally_with_a_reason(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"gcc -c -E a.c", "preprocesses"},
        {"gcc -c -Wp,-DX,-M a.c", "preprocesses"},
        {"gcc -c --syntax-only a.c", "no object"},
        {"gcc -c a.go", "not C"},
        {"gcc -c absent.c", "missing"},
        {"gcc -S a.c -o -", "standard output"},
        {"gcc -c a.c -o null.o", "not a regular file"},
        {"gcc -c a.c -MD -MF a.c", "an input too"},
        {"gcc -c a.c -o", "lacks its value"},
        {"gcc -c a.c -ftime-report", "this machine"},
        {"gcc -c a.c -Wa,--statistics", "this machine"},
        {"gcc -c a.c -wrapper gdb", "another program"},
        {"gcc -flto conftest.c", "configure test"},
        {"gcc -c CMakeFiles/CMakeScratch/TryCompile-x1/src.c", "configure test"},
        {"gcc -c a.c @absent", "response file"},
        {"gcc -c a.c @circle", "too many"},
        {"DEPENDENCIES_OUTPUT=x gcc -c a.c", "DEPENDENCIES_OUTPUT"},
        {"LD_PRELOAD=x.so gcc -c a.c", "LD_PRELOAD"},
        {"TZ=: gcc -c a.c", "clock"},
    };
    plan_fixture_shell("cd work; put conftest.c a.go; ln -s /dev/null null.o;"
                       "echo @circle @circle >circle");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect(cases[i][0], PLACE_LOCAL, cases[i][1]);
}

static void configure_tests_are_planned_for_the_cache(void **state)
{
    (void)state;
    plan_fixture_shell("cd work; put conftest.c");
    expect("gcc -c conftest.c", PLACE_PROBE, "configure test");
    expect("gcc -E conftest.c", PLACE_PROBE, "configure test");
    expect("gcc -o conftest conftest.c", PLACE_PROBE, "configure test");
    expect("gcc -S -xc /dev/null -o /dev/null", PLACE_PROBE, "configure test");
    assert_non_null(plan_fixture_plan("gcc -c -xc /dev/null -o .tmp_12/tmp")->scratch_dir);
    assert_null(plan_fixture_plan("gcc -c conftest.c -o .tmp_12/tmp")->scratch_dir);
}

static void streams_and_queries_never_queue(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "gcc",
        "gcc -v",
        "gcc --version a.c",
        "gcc -print-file-name=libc.a",
        "gcc -E -x c -",
        "gcc -x c -c /dev/stdin",
        "gcc -x c /dev/fd/63",
        "gcc -c pipe.c",
        "gcc -c a.c @pipe.c",
        "gcc -c a.c -include pipe.c",
        "gcc -c a.c -o pipe.c",
        "gcc -E a.c -o pipe.c",
        "sh -x c -c -",
    };
    plan_fixture_shell("mkfifo work/pipe.c");
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        expect(lines[i], PLACE_LOCAL_NOW, " ");
}

static void response_files_nest_and_quote(void **state)
{
    (void)state;
    plan_fixture_shell("cd work; echo '-I\"my headers\" @inner' >outer;"
                       "printf '%s\\n' \"-c 'a.c'\" '-o x\\ y.o' >inner");
    const struct plan *plan = plan_fixture_remote("work", "gcc @outer");
    assert_string_equal(plan->include_dirs.items[0], plan_fixture_path("work/my headers"));
    assert_string_equal(plan->outputs.items[0], plan_fixture_path("work/x y.o"));
    assert_true(strings_contain(&plan->inputs, plan_fixture_path("work/inner")));
}

static void compilers_are_known_by_content(void **state)
{
    (void)state;
    plan_fixture_shell("cp \"$(command -v gcc)\" work/tool");
    plan_fixture_remote("work", "./tool -c a.c");
    plan_fixture_shell("printf '#!/bin/sh\\n# %%(cc1_options) dumpspecs' >work/tool");
    expect("./tool -c a.c", PLACE_LOCAL, "not gcc or clang");
    expect("sh -c a.c", PLACE_LOCAL, "not gcc or clang");
    /* Like mesh, this program holds every string that marks a driver. */
    expect("/proc/self/exe -c a.c", PLACE_LOCAL, "not gcc or clang");
}

static void clang_runs_remotely(void **state)
{
    (void)state;
    plan_fixture_need("clang");
    const struct plan *plan = plan_fixture_remote(
        "work", "clang -mllvm -E -Xclang -include-pch -Xclang %/x.pch -target arm -c a.c");
    assert_true(strings_contain(&plan->inputs, plan_fixture_path("x.pch")));
}

static void only_a_compilers_variables_are_sent(void **state)
{
    (void)state;
    const struct plan *plan = plan_fixture_remote(
        "work",
        "LC_ALL=C TOKEN=x TMPDIR=/tmp PATHS=y CPATH=env gcc -isystem s -Ii -iquote q -c a.c");
    assert_int_equal(plan->env.count, 2);
    assert_string_equal(strings_value(&plan->env, "LC_ALL"), "C");
    assert_true(strings_contain(&plan->withheld, "TOKEN"));
    assert_true(strings_contain(&plan->withheld, "HOME"));
    static const char *const order[] = {"work/q", "work/i", "work/env", "work/s"};
    assert_int_equal(plan->include_dirs.count, COUNT_OF(order));
    for (size_t i = 0; i < COUNT_OF(order); i++)
        assert_string_equal(plan->include_dirs.items[i], plan_fixture_path(order[i]));
}

static void the_processor_and_the_clock_are_noticed(void **state)
{
    (void)state;
    plan_fixture_shell("printf '*cc1:\\n+ -march=native\\n' >work/fast.specs");
    assert_true(plan_fixture_plan("gcc -mtune=native -c a.c")->needs_same_cpu);
    assert_true(plan_fixture_plan("gcc -specs=fast.specs -c a.c")->needs_same_cpu);
    assert_false(plan_fixture_remote("work", "gcc -DCPU=native -c a.c")->needs_same_cpu);
    assert_true(plan_fixture_plan("SOURCE_DATE_EPOCH=1 gcc -c a.c")->clock_is_fixed);
    assert_false(plan_fixture_remote("work", "SOURCE_DATE_EPOCH= gcc -c a.c")->clock_is_fixed);
}

static void only_what_gives_the_same_bytes_is_repeatable(void **state)
{
    (void)state;
    plan_fixture_shell("cd work; echo --coverage >coverage; echo -flto >lto");
    assert_true(plan_fixture_remote("work", "gcc -c a.c")->is_repeatable);
    assert_true(plan_fixture_remote("work", "gcc -flto -frandom-seed=1 -c a.c")->is_repeatable);
    static const char *const lines[] = {
        "gcc -flto -c a.c",      "gcc @lto -c a.c",      "gcc -flto -DFLAGS=-frandom-seed=1 -c a.c",
        "gcc --coverage -c a.c", "gcc @coverage -c a.c", "gcc -B. -c a.c",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        if (plan_fixture_remote("work", lines[i])->is_repeatable)
            fail_msg("`%s` is taken to be repeatable", lines[i]);
    assert_false(plan_fixture_script("work", NULL, "true")->is_repeatable);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PLAN_TEST(compiles_run_remotely),
        PLAN_TEST(the_rest_runs_locally_with_a_reason),
        PLAN_TEST(configure_tests_are_planned_for_the_cache),
        PLAN_TEST(streams_and_queries_never_queue),
        PLAN_TEST(response_files_nest_and_quote),
        PLAN_TEST(compilers_are_known_by_content),
        PLAN_TEST(clang_runs_remotely),
        PLAN_TEST(only_a_compilers_variables_are_sent),
        PLAN_TEST(the_processor_and_the_clock_are_noticed),
        PLAN_TEST(only_what_gives_the_same_bytes_is_repeatable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
