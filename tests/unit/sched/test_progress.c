#include "sched/progress.h"
#include "tests/unit/unit.h"

static void a_trickle_counts_only_once_it_adds_up(void **state)
{
    (void)state;
    struct cpu_progress progress = {.at = 1000};
    progress_note(&progress, 2000, 40);
    progress_note(&progress, 3000, 80);
    assert_int_equal(progress.at, 1000);
    progress_note(&progress, 4000, 120);
    assert_int_equal(progress.at, 4000);
}

static void starting_again_is_no_progress_but_what_follows_is(void **state)
{
    (void)state;
    struct cpu_progress progress = {.at = 1000, .cpu_ms = 9000};
    progress_note(&progress, 2000, 0);
    assert_int_equal(progress.at, 1000);
    progress_note(&progress, 3000, 500);
    assert_int_equal(progress.at, 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_trickle_counts_only_once_it_adds_up),
        cmocka_unit_test(starting_again_is_no_progress_but_what_follows_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
