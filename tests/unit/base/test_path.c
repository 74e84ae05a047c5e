#include <stdlib.h>

#include "base/mem.h"
#include "base/path.h"
#include "tests/unit/unit.h"

static void assert_path(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

static void paths_split_and_join(void **state)
{
    (void)state;
    assert_string_equal(path_name("/usr/bin/gcc"), "gcc");
    assert_string_equal(path_name("gcc"), "gcc");
    assert_path(path_parent("/usr/bin"), "/usr");
    assert_path(path_parent("/usr"), "/");
    assert_path(path_parent("/"), "/");
    assert_path(path_parent("a.c"), ".");
    assert_path(path_join("/src", "a.c"), "/src/a.c");
    assert_path(path_join("/", "a.c"), "/a.c");
    assert_path(path_join("/src", "/a.c"), "/a.c");
}

static void within_goes_by_whole_components(void **state)
{
    (void)state;
    assert_true(path_is_within("/src/app", "/src/app"));
    assert_true(path_is_within("/src/app/a.c", "/src/app"));
    assert_true(path_is_within("/src", "/"));
    assert_false(path_is_within("/src/apple", "/src/app"));
    assert_false(path_is_within("/src", "/src/app"));
}

static void clean_paths_have_one_spelling(void **state)
{
    (void)state;
    static const char *const clean[] = {"/", "/a", "/a/.git", "/a/...", "/..a/b.", "/ab/c"};
    static const char *const unclean[] = {"", "a", "//", "/a/", "/a//b", "/.", "/a/./b", "/a/.."};
    for (size_t i = 0; i < COUNT_OF(clean); i++)
        assert_true(path_is_clean(clean[i]));
    for (size_t i = 0; i < COUNT_OF(unclean); i++)
        assert_false(path_is_clean(unclean[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_split_and_join),
        cmocka_unit_test(within_goes_by_whole_components),
        cmocka_unit_test(clean_paths_have_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
