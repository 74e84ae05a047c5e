#include "tests/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "node/host/sysinfo.h"
#include "node/preload/environment.h"
#include "node/wrapper/jobs_flag.h"

/* In `command`, N stands for the mesh's jobs. */
struct example {
    char *argv[7];
    const char *makeflags, *command;
    bool is_wide;
};

static unsigned mesh_jobs(void)
{
    return sysinfo_cpus() + 7;
}

static void check(const struct example *example)
{
    struct strings command = {0};
    struct buf line = {0};
    char added[16];
    text_format(added, sizeof added, "-j%u", mesh_jobs());
    assert_int_equal(setenv("MAKEFLAGS", example->makeflags, 1), 0);
    assert_int_equal(unsetenv("CMAKE_BUILD_PARALLEL_LEVEL"), 0);
    assert_int_equal(jobs_flag_apply(example->argv, mesh_jobs, &command), example->is_wide);
    for (size_t i = 0; i < command.count; i++)
        buf_printf(&line, "%s%s", i ? " " : "",
                   strcmp(command.items[i], added) ? command.items[i] : "-jN");
    assert_string_equal(buf_text(&line), example->command);
    assert_string_equal(getenv("MAKEFLAGS"), example->makeflags);
    assert_null(getenv("CMAKE_BUILD_PARALLEL_LEVEL"));
    buf_free(&line);
    strings_free(&command);
}

static void only_a_parallel_tool_gets_the_mesh_jobs(void **state)
{
    static const struct example examples[] = {
        {{"make"}, "", "make", false},
        {{"make", "-kj4"}, "", "make -kj4", false},
        {{"make", "-j", "4"}, "", "make -j 4", false},
        {{"make", "-j", "all"}, "", "make -j all", true},
        {{"make", "--jobs"}, "", "make --jobs", true},
        {{"make"}, "kj", "make", true},
        {{"make", "-j2"}, "-j", "make -j2", false},
        {{"make"}, "k -- A= -j", "make", false},
        {{"scons"}, "", "scons", false},
        {{"./script", "-j"}, "", "./script -j", false},
        {{"cmake", "--build", "absent"}, "", "cmake --build absent", false},
        {{"/bin/ninja", "-C", "b"}, "", "/bin/ninja -jN -C b", true},
        {{"ninja", "-j", "2"}, "", "ninja -j 2", false},
        {{"ninja"}, " --jobserver-auth=3,4", "ninja", false},
        {{"ninja"}, " -j4 --jobserver-auth=fifo:/tmp/GMfifo1", "ninja", false},
        {{"make"}, " --jobserver-fds=3,4 -j", "make", false},
        {{"meson", "compile", "app"}, "", "meson compile -jN app", true},
        {{"meson", "test"}, "", "meson test", false},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        check(&examples[i]);
}

static void all_recipes_implies_jobs_for_one_goal(void **state)
{
    static const struct example examples[] = {
        {{"make"}, "", "make -jN", true},
        {{"make", "-sC", "b", "A=1", "all"}, "", "make -jN -sC b A=1 all", true},
        {{"make", "--file", "f", "all"}, "", "make -jN --file f all", true},
        {{"make", "clean", "all"}, "", "make clean all", false},
        {{"make", "-Cb", "clean", "all"}, "", "make -Cb clean all", false},
        {{"make"}, "j2", "make", false},
        {{"make", "--jobserver-style=pipe"}, "", "make -jN --jobserver-style=pipe", true},
        {{"cmake", "--build", "b"}, "", "cmake --build b -jN", true},
        {{"cmake", "--build", "b", "-t", "x", "y"}, "", "cmake --build b -t x y", false},
        {{"./script"}, "", "./script", false},
    };
    (void)state;
    assert_int_equal(setenv(ENV_BUILD_RECIPES, "1", 1), 0);
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        check(&examples[i]);
    assert_int_equal(unsetenv(ENV_BUILD_RECIPES), 0);
}

static void jobs_stay_within_the_descriptor_limit(void **state)
{
    struct rlimit before;
    (void)state;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, before.rlim_max}), 0);
    check(&(struct example){{"ninja"}, "", "ninja", false});
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_parallel_tool_gets_the_mesh_jobs),
        cmocka_unit_test(all_recipes_implies_jobs_for_one_goal),
        cmocka_unit_test(jobs_stay_within_the_descriptor_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
