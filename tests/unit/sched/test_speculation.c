#include "base/limits.h"
#include "sched/dispatch.h"
#include "sched/speculation.h"
#include "sched/steal.h"
#include "tests/unit/unit.h"

#define AN_HOUR 3600000

static struct dispatch dispatch;
static struct dispatch_lender *peer, *own;
static unsigned cancels;

static void on_wake(void *owner)
{
    (void)owner;
}

static void on_cancel(void *owner, uint64_t id)
{
    (void)owner, (void)id;
    cancels++;
}

static int setup(void **state)
{
    (void)state;
    dispatch_start(&dispatch, &(struct dispatch_callbacks){on_wake, on_cancel});
    peer = dispatch_add_lender(&dispatch, NULL);
    own = dispatch_add_lender(&dispatch, NULL);
    own->is_own = true;
    peer->slots = 1;
    cancels = 0;
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    dispatch_remove_lender(&dispatch, peer);
    dispatch_remove_lender(&dispatch, own);
    while (dispatch.queue.count)
        dispatch_remove_job(&dispatch, dispatch.queue.items[0]);
    while (dispatch.speculative.count)
        dispatch_remove_job(&dispatch, dispatch.speculative.items[0]);
    dispatch_finish(&dispatch);
    return 0;
}
#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static struct job *speculate(uint32_t expected_ms)
{
    return dispatch_add_speculative_job(&dispatch, NULL, expected_ms, false);
}

static struct job *await(void)
{
    return dispatch_add_job(&dispatch, 0, NULL, 100, false);
}

static struct job *take(struct dispatch_lender *lender)
{
    struct dispatch_lease *lease = dispatch_steal(&dispatch, 0, lender, false);
    if (lease)
        dispatch_lease_started(lease, 0);
    return lease ? lease->job : NULL;
}

static void awaited_jobs_come_first_and_the_rest_in_their_order(void **state)
{
    (void)state;
    peer->slots = 3;
    struct job *first = speculate(10), *second = speculate(5000), *awaited = await();
    assert_ptr_equal(take(peer), awaited);
    assert_ptr_equal(take(peer), first);
    assert_ptr_equal(take(peer), second);
}

static void a_speculative_job_never_goes_local(void **state)
{
    (void)state;
    enum reason_code reason;
    dispatch.local_spare_mb = UINT32_MAX;
    speculate(100);
    peer->slots = 0;
    assert_null(dispatch_pick_for_local(&dispatch, AN_HOUR, true, &reason));
}

static void own_cores_take_only_speculative_jobs_that_fit(void **state)
{
    (void)state;
    own->slots = 2;
    own->spare_mb = 300;
    struct job *awaited = await(), *heavy = speculate(100), *light = speculate(100);
    heavy->most_mb = 301;
    light->most_mb = 300;
    assert_ptr_equal(take(own), light);
    assert_null(take(own));
    assert_ptr_equal(take(peer), awaited);
}

static void a_running_speculative_job_gives_way_after_a_moment(void **state)
{
    (void)state;
    struct job *speculative = speculate(AN_HOUR);
    assert_ptr_equal(take(peer), speculative);
    struct job *awaited = await();
    dispatch_wake(&dispatch, 1);
    assert_int_equal(cancels, 0);
    dispatch_wake(&dispatch, 1000);
    assert_int_equal(cancels, 1);
    assert_ptr_equal(dispatch.speculative.items[0], speculative);
    assert_ptr_equal(take(peer), awaited);
}

static void a_promoted_job_keeps_its_core(void **state)
{
    (void)state;
    speculate(AN_HOUR);
    dispatch_promote(take(peer));
    await();
    dispatch_wake(&dispatch, 1000);
    assert_int_equal(cancels, 0);
}

static void a_lender_full_of_speculative_tasks_asks_for_awaited_ones(void **state)
{
    (void)state;
    struct steal_source speculating = {.held = 2, .held_speculative = 2}, waiting = {0};
    struct steal_source *const sources[] = {&speculating, &waiting};
    struct steal steal;
    steal_woken(&speculating, true);
    steal_woken(&waiting, true);
    assert_false(steal_next(sources, 2, 1, 0, &steal));
    steal_woken(&waiting, false);
    assert_true(steal_next(sources, 2, 1, 0, &steal));
    assert_int_equal(steal.source, 1);
    assert_false(steal.ahead);
}

static void the_lead_grows_only_with_what_the_build_uses(void **state)
{
    (void)state;
    struct speculation_budget budget = {0};
    assert_true(speculation_may_start(&budget, 8, MIB));
    budget.open_ms = AN_HOUR;
    assert_false(speculation_may_start(&budget, 8, MIB));
    budget.used_ms = AN_HOUR;
    assert_true(speculation_may_start(&budget, 8, MIB));
    budget.held_bytes = MIB;
    assert_false(speculation_may_start(&budget, 8, MIB));
}

static void waste_is_bounded_by_a_share_of_the_build(void **state)
{
    (void)state;
    struct speculation_budget budget = {.wasted_ms = AN_HOUR, .demanded_ms = AN_HOUR};
    assert_false(speculation_may_start(&budget, 8, MIB));
    budget.demanded_ms *= 4;
    assert_true(speculation_may_start(&budget, 8, MIB));
}

static void a_small_pc_holds_little(void **state)
{
    (void)state;
    assert_int_equal(speculation_most_bytes(80), 10 * MIB);
    assert_int_equal(speculation_most_bytes(UINT32_MAX), 64 * MIB);
}

static void a_long_compile_starts_before_shorter_ones_that_precede_it(void **state)
{
    (void)state;
    assert_true(speculation_deadline(20000, 3000, 8) < speculation_deadline(0, 100, 8));
    assert_true(speculation_deadline(0, 100, 8) < speculation_deadline(100, 100, 8));
}

static void the_build_keeps_cores_for_itself(void **state)
{
    (void)state;
    assert_int_equal(speculation_own_cores(1, 0, 0), 0);
    assert_int_equal(speculation_own_cores(4, 1, 0), 3);
    assert_int_equal(speculation_own_cores(1, 0, 8), 0);
    assert_int_equal(speculation_own_cores(4, 0, 40), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(awaited_jobs_come_first_and_the_rest_in_their_order),
        TEST(a_speculative_job_never_goes_local),
        TEST(own_cores_take_only_speculative_jobs_that_fit),
        TEST(a_running_speculative_job_gives_way_after_a_moment),
        TEST(a_promoted_job_keeps_its_core),
        TEST(a_lender_full_of_speculative_tasks_asks_for_awaited_ones),
        TEST(the_lead_grows_only_with_what_the_build_uses),
        TEST(waste_is_bounded_by_a_share_of_the_build),
        TEST(a_small_pc_holds_little),
        TEST(a_long_compile_starts_before_shorter_ones_that_precede_it),
        TEST(the_build_keeps_cores_for_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
