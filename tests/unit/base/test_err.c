#include <errno.h>
#include <string.h>

#include "base/err.h"
#include "tests/unit/unit.h"

static void context_gathers_in_front_of_the_cause(void **state)
{
    (void)state;
    struct err err;
    errno = ENOENT;
    assert_int_equal(err_system(&err, "open %s", "key"), -1);
    assert_int_equal(err_wrap(&err, "cannot start"), -1);
    assert_string_equal(err.text, "cannot start: open key: No such file or directory");
    assert_int_equal(err.number, ENOENT);
    assert_int_equal(err_set(&err, "bad code"), -1);
    assert_string_equal(err.text, "bad code");
    assert_int_equal(err.number, 0);
}

static void a_long_chain_is_cut_short(void **state)
{
    (void)state;
    struct err err;
    err_set(&err, "cause");
    for (int i = 0; i < 100; i++)
        err_wrap(&err, "layer %d", i);
    assert_int_equal(strlen(err.text), sizeof err.text - 1);
    assert_memory_equal(err.text, "layer 99: layer 98", 18);
}

static void the_cause_need_not_be_wanted(void **state)
{
    (void)state;
    assert_int_equal(err_set(NULL, "a"), -1);
    assert_int_equal(err_system(NULL, "b"), -1);
    assert_int_equal(err_wrap(NULL, "c"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(context_gathers_in_front_of_the_cause),
        cmocka_unit_test(a_long_chain_is_cut_short),
        cmocka_unit_test(the_cause_need_not_be_wanted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
