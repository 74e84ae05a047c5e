#include "sched/memory.h"
#include "tests/unit/unit.h"

static void spare_memory_is_what_the_reserve_and_young_tasks_leave(void **state)
{
    (void)state;
    assert_int_equal(memory_spare(&(struct memory_budget){2000, 600, 300}), 1100);
    assert_int_equal(memory_spare(&(struct memory_budget){800, 600, 300}), 0);
    assert_int_equal(memory_spare(&(struct memory_budget){800, UINT32_MAX, 300}), 0);
}

static void tasks_go_back_one_by_one_and_then_all_at_once(void **state)
{
    (void)state;
    assert_int_equal(memory_excess_tasks(&(struct memory_budget){600, 600, 900}, 4), 0);
    assert_int_equal(memory_excess_tasks(&(struct memory_budget){599, 600, 0}, 4), 1);
    assert_int_equal(memory_excess_tasks(&(struct memory_budget){599, 600, 0}, 0), 0);
    assert_int_equal(memory_excess_tasks(&(struct memory_budget){299, 600, 0}, 4), 4);
}

static void the_default_reserve_suits_small_and_large_pcs(void **state)
{
    (void)state;
    assert_int_equal(memory_default_reserve(512), 256);
    assert_int_equal(memory_default_reserve(2048), 512);
    assert_int_equal(memory_default_reserve(4096), 682);
    assert_int_equal(memory_default_reserve(65536), 2048);
}

static void a_running_task_is_promised_the_rest_of_its_estimate_or_room_to_grow(void **state)
{
    (void)state;
    assert_int_equal(memory_yet_to_take(500, 0), 500);
    assert_int_equal(memory_yet_to_take(500, 200), 300);
    assert_int_equal(memory_yet_to_take(500, 900), 450);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spare_memory_is_what_the_reserve_and_young_tasks_leave),
        cmocka_unit_test(tasks_go_back_one_by_one_and_then_all_at_once),
        cmocka_unit_test(the_default_reserve_suits_small_and_large_pcs),
        cmocka_unit_test(a_running_task_is_promised_the_rest_of_its_estimate_or_room_to_grow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
