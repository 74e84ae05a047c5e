#include "sched/steal.h"
#include "tests/unit/unit.h"

#define AN_HOUR 3600000

static struct steal_source a, b;
static struct steal steal;

static int setup(void **state)
{
    (void)state;
    a = b = (struct steal_source){0};
    return 0;
}
#define TEST(test) cmocka_unit_test_setup(test, setup)

static struct steal_source *ask(uint32_t cores, uint64_t now)
{
    struct steal_source *const sources[] = {&a, &b};
    return steal_next(sources, 2, cores, now, &steal) ? sources[steal.source] : NULL;
}

static void nothing_is_asked_without_work_or_cores(void **state)
{
    (void)state;
    assert_null(ask(4, 0));
    steal_woken(&b, false);
    assert_null(ask(0, 0));
    assert_ptr_equal(ask(4, 0), &b);
}

static void each_core_gets_one_task_and_one_ahead(void **state)
{
    (void)state;
    steal_woken(&a, false);
    for (int i = 0; i < 6; i++) {
        assert_ptr_equal(ask(3, 0), &a);
        assert_int_equal(steal.ahead, i >= 3);
    }
    assert_null(ask(3, 0));
}

static void the_origin_with_fewest_is_asked(void **state)
{
    (void)state;
    steal_woken(&a, false);
    steal_woken(&b, false);
    a.held = 3;
    for (int i = 0; i < 3; i++)
        assert_ptr_equal(ask(8, 0), &b);
    assert_ptr_equal(ask(8, 0), &a);
}

static void equals_take_turns(void **state)
{
    (void)state;
    steal_woken(&a, false);
    steal_woken(&b, false);
    struct steal_source *last = NULL;
    for (int i = 0; i < 6; i++) {
        struct steal_source *asked = ask(1, 0);
        assert_ptr_not_equal(asked, last);
        assert_true(steal_granted(asked));
        last = asked;
    }
}

static void a_refusal_lasts_until_the_next_wake(void **state)
{
    (void)state;
    steal_woken(&a, false);
    steal_refused(ask(1, 0), false);
    assert_null(ask(1, AN_HOUR));
    steal_woken(&a, false);
    assert_ptr_equal(ask(1, AN_HOUR), &a);
}

static void a_refusal_ahead_still_lets_an_idle_core_ask(void **state)
{
    (void)state;
    steal_woken(&a, false);
    a.held = 1;
    steal_refused(ask(1, 0), true);
    assert_null(ask(1, 0));
    a.held = 0;
    assert_ptr_equal(ask(1, 0), &a);
    assert_false(steal.ahead);
    steal_woken(&a, false);
    assert_ptr_equal(ask(1, 0), &a);
    assert_true(steal.ahead);
}

static void a_silent_origin_keeps_no_core(void **state)
{
    (void)state;
    steal_woken(&a, false);
    assert_ptr_equal(ask(1, 0), &a);
    assert_null(ask(1, AN_HOUR));
    steal_woken(&b, false);
    assert_ptr_equal(ask(1, AN_HOUR), &b);
    assert_false(steal.ahead);
}

static void answers_to_no_question_count_for_nothing(void **state)
{
    (void)state;
    assert_false(steal_granted(&a));
    steal_refused(&a, true);
    assert_int_equal(a.asked, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(nothing_is_asked_without_work_or_cores),
        TEST(each_core_gets_one_task_and_one_ahead),
        TEST(the_origin_with_fewest_is_asked),
        TEST(equals_take_turns),
        TEST(a_refusal_lasts_until_the_next_wake),
        TEST(a_refusal_ahead_still_lets_an_idle_core_ask),
        TEST(a_silent_origin_keeps_no_core),
        TEST(answers_to_no_question_count_for_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
