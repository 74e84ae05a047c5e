#include "tests/unit/unit.h"

#include <stdlib.h>

#include "node/build/parallel.h"

#define LEVEL "CMAKE_BUILD_PARALLEL_LEVEL"

/* The mesh suggests 9 jobs. NULL is an unset variable. */
static const struct example {
    char *argv[6];
    const char *makeflags, *level;
    const char *new_command, *new_makeflags, *new_level;
} examples[] = {
    {{"make"}, NULL, NULL, "make", "-j9", NULL},
    {{"make", "-kj4"}, NULL, NULL, "make -kj4", NULL, NULL},
    {{"make", "--jobs=4"}, NULL, NULL, "make --jobs=4", NULL, NULL},
    {{"make", "-Cproj"}, NULL, NULL, "make -Cproj", "-j9", NULL},
    {{"make"}, "k", NULL, "make", "k -j9", NULL},
    {{"make"}, "k -- A=-j2", NULL, "make", "k -j9 -- A=-j2", NULL},
    {{"make"}, "-- A=1", NULL, "make", "-j9 -- A=1", NULL},
    {{"make"}, "-j2", NULL, "make", "-j2", NULL},
    {{"make"}, "j2", NULL, "make", "j2", NULL},
    {{"make"}, " --jobserver-auth=3,4", NULL, "make", " --jobserver-auth=3,4", NULL},
    {{"/bin/ninja", "-C", "b"}, NULL, NULL, "/bin/ninja -j9 -C b", NULL, NULL},
    {{"ninja", "-j", "2"}, NULL, NULL, "ninja -j 2", NULL, NULL},
    {{"ninja"}, "-j 3", NULL, "ninja -j3", "-j 3", NULL},
    {{"meson", "compile", "app"}, NULL, NULL, "meson compile -j9 app", NULL, NULL},
    {{"cmake", "--build", "b"}, NULL, NULL, "cmake --build b", NULL, "9"},
    {{"cmake", "--build", "b"}, NULL, "2", "cmake --build b", NULL, "2"},
    {{"cmake", "--build", "b"}, "-j3", NULL, "cmake --build b", "-j3", "3"},
    {{"cmake", "--build", "b", "--", "-j2"}, NULL, NULL, "cmake --build b -- -j2", NULL, NULL},
    {{"./script", "-j"}, NULL, NULL, "./script -j", "-j9", "9"},
};

static void set_variable(const char *name, const char *value)
{
    assert_int_equal(value ? setenv(name, value, 1) : unsetenv(name), 0);
}

static void assert_variable(const char *name, const char *expected)
{
    const char *value = getenv(name);
    assert_string_equal(value ? value : "unset", expected ? expected : "unset");
}

static void each_tool_is_told_its_own_way(void **state)
{
    (void)state;
    for (const struct example *e = examples; e < examples + COUNT_OF(examples); e++) {
        struct strings command = {0};
        struct buf line = {0};
        set_variable("MAKEFLAGS", e->makeflags);
        set_variable(LEVEL, e->level);
        parallel_apply(e->argv, 9, &command);
        for (size_t i = 0; i < command.count; i++)
            buf_printf(&line, "%s%s", i ? " " : "", command.items[i]);
        assert_string_equal(buf_text(&line), e->new_command);
        assert_variable("MAKEFLAGS", e->new_makeflags);
        assert_variable(LEVEL, e->new_level);
        buf_free(&line);
        strings_free(&command);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_tool_is_told_its_own_way)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
