#include "sched/dispatch.h"
#include "tests/unit/unit.h"

/* Longer than any wait in the dispatcher, however it is tuned. */
#define AN_HOUR 3600000

struct peer {
    struct dispatch_lender *lender;
    unsigned wakes, cancels;
    uint64_t cancelled;
};

static struct dispatch dispatch;
static struct peer a, b;

static void on_wake(void *owner)
{
    ((struct peer *)owner)->wakes++;
}

static void on_cancel(void *owner, uint64_t id)
{
    struct peer *peer = owner;
    peer->cancels++;
    peer->cancelled = id;
}

static int setup(void **state)
{
    (void)state;
    dispatch_start(&dispatch, &(struct dispatch_callbacks){on_wake, on_cancel});
    a = (struct peer){.lender = dispatch_add_lender(&dispatch, &a)};
    b = (struct peer){.lender = dispatch_add_lender(&dispatch, &b)};
    a.lender->slots = b.lender->slots = 1;
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    dispatch_remove_lender(&dispatch, a.lender);
    dispatch_remove_lender(&dispatch, b.lender);
    for (size_t i = dispatch.queue.count; i--;)
        dispatch_remove_job(&dispatch, dispatch.queue.items[i]);
    dispatch_finish(&dispatch);
    return 0;
}
#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

static struct job *add(uint32_t expected_ms)
{
    return dispatch_add_job(&dispatch, 0, NULL, expected_ms, false);
}

static struct job *take(const struct peer *peer, uint64_t now, bool ahead)
{
    struct dispatch_lease *lease = dispatch_steal(&dispatch, now, peer->lender, ahead);
    return lease ? lease->job : NULL;
}

static struct job *for_local(uint64_t now, bool spare_slot)
{
    enum reason_code reason = REASON_NONE;
    struct job *job = dispatch_pick_for_local(&dispatch, now, spare_slot, &reason);
    assert_true(!job || reason != REASON_NONE);
    return job;
}

static void a_free_core_leaves_to_lenders_what_local_cannot_hold(void **state)
{
    (void)state;
    struct job *heavy = add(100);
    heavy->most_mb = 700;
    dispatch.local_spare_mb = 400;
    assert_null(for_local(0, true));
    struct job *light = add(200);
    light->most_mb = 400;
    assert_ptr_equal(for_local(0, true), light);
    dispatch_remove_job(&dispatch, light);
    a.lender->slots = b.lender->slots = 0;
    assert_ptr_equal(for_local(0, true), heavy);
}

static void a_barred_kind_goes_to_another_lender_or_local(void **state)
{
    (void)state;
    struct job *job = add(100);
    job->kind = DISPATCH_KINDS - 1;
    a.lender->barred_kinds = b.lender->barred_kinds = (uint64_t)1 << job->kind;
    assert_ptr_equal(for_local(0, false), job);
    b.lender->barred_kinds = 1;
    assert_null(for_local(0, false));
    assert_null(take(&a, 0, false));
    assert_ptr_equal(take(&b, 0, false), job);
}

static void lenders_get_the_longest_and_local_the_shortest(void **state)
{
    (void)state;
    struct job *middling = add(200), *longest = add(300), *shortest = add(100);
    assert_ptr_equal(for_local(0, true), shortest);
    assert_ptr_equal(take(&a, 0, false), longest);
    assert_ptr_equal(take(&b, 0, false), middling);
}

static void equal_jobs_leave_in_order(void **state)
{
    (void)state;
    struct job *first = add(100), *second = add(100), *third = add(100);
    dispatch_remove_job(&dispatch, second);
    assert_ptr_equal(take(&a, 0, false), first);
    assert_ptr_equal(take(&b, 0, false), third);
}

static void a_lender_gets_no_more_than_it_can_hold(void **state)
{
    (void)state;
    for (int i = 0; i < 9; i++)
        add(100);
    assert_non_null(take(&a, 0, false));
    assert_non_null(take(&a, 0, true));
    assert_null(take(&a, 0, false));
    b.lender->slots = 0;
    assert_null(take(&b, 0, false));
}

static void nothing_is_held_ahead_while_a_core_idles(void **state)
{
    (void)state;
    add(200);
    struct job *last = add(100);
    assert_non_null(take(&a, 0, false));
    assert_null(take(&a, 0, true));
    assert_ptr_equal(take(&b, 0, false), last);
}

static void a_job_that_outlasts_the_rest_goes_to_the_first_free_core(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++)
        add(100);
    take(&a, 0, false);
    struct job *first_to_end = take(&b, 0, false), *critical = add(1000);
    assert_null(take(&a, 0, true));
    dispatch_tick(&dispatch);
    dispatch_wake(&dispatch, 0);
    assert_int_equal(a.wakes, 0);
    dispatch_remove_job(&dispatch, first_to_end);
    assert_ptr_equal(take(&b, 0, false), critical);
    dispatch_wake(&dispatch, 0);
    assert_int_equal(a.wakes, 1);
    assert_non_null(take(&a, 0, true));
}

static void a_long_job_is_held_ahead_while_much_else_waits(void **state)
{
    (void)state;
    for (int i = 0; i < 80; i++)
        add(100);
    take(&a, 0, false);
    take(&b, 0, false);
    struct job *longest = add(1000);
    assert_ptr_equal(take(&a, 0, true), longest);
}

static void an_idle_core_takes_over_a_waiting_task(void **state)
{
    (void)state;
    add(200);
    struct job *waiting = add(100);
    b.lender->slots = 0;
    take(&a, 0, false);
    assert_ptr_equal(take(&a, 0, true), waiting);
    uint64_t id = waiting->leases[0]->id;
    assert_ptr_equal(for_local(0, true), waiting);
    b.lender->slots = 1;
    assert_null(take(&b, 0, true));
    assert_ptr_equal(take(&b, 0, false), waiting);
    assert_int_equal(a.cancelled, id);
    assert_null(dispatch_find_lease(a.lender, id));
}

static void an_overdue_task_is_raced_and_the_loser_cancelled(void **state)
{
    (void)state;
    struct job *job = add(100);
    take(&a, 0, false);
    uint64_t slow = job->leases[0]->id;
    assert_null(take(&b, 100, false));
    assert_null(take(&a, AN_HOUR, false));
    assert_ptr_equal(take(&b, AN_HOUR, false), job);
    assert_int_equal(a.cancels, 0);
    assert_null(dispatch_find_lease(b.lender, slow));
    assert_true(dispatch_end_lease(&dispatch, AN_HOUR, job->leases[1], LEASE_FINISHED));
    dispatch_remove_job(&dispatch, job);
    assert_int_equal(a.cancelled, slow);
    assert_int_equal(b.cancels, 0);
}

static void a_task_of_unknown_length_is_left_alone_while_it_moves(void **state)
{
    (void)state;
    struct job *job = add(1000);
    job->most_ms = 60000;
    assert_ptr_equal(take(&a, 0, false), job);
    dispatch_lease_progress(job->leases[0], 100000, 100000);
    assert_null(take(&b, 100000, false));
    assert_null(for_local(100000, true));
    assert_ptr_equal(take(&b, AN_HOUR, false), job);
}

static void time_spent_waiting_makes_no_task_overdue(void **state)
{
    (void)state;
    b.lender->slots = 0;
    struct job *job = add(100);
    take(&a, 0, true);
    dispatch_lease_started(job->leases[0], AN_HOUR);
    b.lender->slots = 1;
    assert_null(take(&b, AN_HOUR + 100, false));
}

static void a_raced_job_is_queued_only_when_both_runs_are_lost(void **state)
{
    (void)state;
    add(100);
    take(&a, 0, false);
    take(&b, AN_HOUR, false);
    dispatch_disconnect(&dispatch, AN_HOUR, a.lender, false);
    assert_int_equal(dispatch.queue.count, 0);
    dispatch_disconnect(&dispatch, AN_HOUR, b.lender, false);
    assert_int_equal(dispatch.queue.count, 1);
}

static void stale_runs_send_a_job_local_but_returns_do_not(void **state)
{
    (void)state;
    struct job *job = add(100);
    for (int i = 0; i < 10 * DISPATCH_MOST_RERUNS; i++) {
        assert_ptr_equal(take(&a, 0, false), job);
        assert_true(dispatch_end_lease(&dispatch, 0, job->leases[0], LEASE_RETURNED));
    }
    for (int i = 0; i <= DISPATCH_MOST_RERUNS; i++) {
        assert_ptr_equal(take(&a, 0, false), job);
        assert_int_equal(dispatch_end_lease(&dispatch, 0, job->leases[0], LEASE_STALE),
                         i < DISPATCH_MOST_RERUNS);
    }
}

/* Runs the next job on `a`, and gives how long `a` is kept out afterwards. */
static uint64_t pause_after(uint64_t now, enum lease_ending ending)
{
    struct job *job = add(100);
    assert_ptr_equal(take(&a, now, false), job);
    dispatch_end_lease(&dispatch, now, job->leases[0], ending);
    dispatch_remove_job(&dispatch, job);
    return MAX_OF(a.lender->backoff_until, now) - now;
}

static void failures_keep_a_lender_out_for_longer_until_it_succeeds(void **state)
{
    (void)state;
    uint64_t first = pause_after(0, LEASE_FAILED), now = AN_HOUR;
    assert_true(first > 0);
    for (int i = 0; i < 80; i++, now += AN_HOUR)
        assert_in_range(pause_after(now, LEASE_FAILED), first + 1, AN_HOUR);
    assert_int_equal(pause_after(now, LEASE_FINISHED), 0);
    assert_int_equal(pause_after(now, LEASE_FAILED), first);
    add(100);
    assert_null(take(&a, now, false));
}

static void lenders_that_failed_are_tried_again_but_not_waited_for(void **state)
{
    (void)state;
    dispatch_disconnect(&dispatch, 0, a.lender, true);
    dispatch_disconnect(&dispatch, 0, b.lender, true);
    dispatch_add_job(&dispatch, AN_HOUR, NULL, 100, false);
    dispatch_add_job(&dispatch, AN_HOUR, NULL, 100, false);
    dispatch_wake(&dispatch, AN_HOUR);
    assert_int_equal(a.wakes + b.wakes, 2);
    assert_null(for_local(AN_HOUR, false));
    assert_non_null(for_local(AN_HOUR + 1000, false));
}

static void a_native_job_needs_the_same_processor(void **state)
{
    (void)state;
    struct job *native = dispatch_add_job(&dispatch, 0, NULL, 900, true), *plain = add(100);
    a.lender->cpu_differs = true;
    assert_null(for_local(0, false));
    assert_ptr_equal(take(&a, 0, false), plain);
    assert_null(take(&a, 0, false));
    b.lender->cpu_differs = true;
    assert_ptr_equal(for_local(0, false), native);
    b.lender->cpu_differs = false;
    assert_ptr_equal(take(&b, 0, false), native);
    assert_null(take(&a, AN_HOUR, false));
}

static void local_runs_what_no_lender_will(void **state)
{
    (void)state;
    struct job *job = add(100);
    assert_null(for_local(0, false));
    assert_ptr_equal(for_local(AN_HOUR, false), job);
    a.lender->slots = 0;
    dispatch_disconnect(&dispatch, 0, b.lender, true);
    assert_ptr_equal(for_local(0, false), job);
}

static void only_as_many_are_woken_as_there_is_work_for(void **state)
{
    (void)state;
    dispatch_wake(&dispatch, 0);
    assert_int_equal(a.wakes + b.wakes, 0);
    add(100);
    dispatch_wake(&dispatch, 0);
    dispatch_wake(&dispatch, 0);
    assert_int_equal(a.wakes + b.wakes, 1);
    /* The first never came. */
    dispatch_wake(&dispatch, AN_HOUR);
    assert_true(a.wakes == 1 && b.wakes == 1);
}

static void a_refused_lender_sleeps_until_something_changes(void **state)
{
    (void)state;
    b.lender->slots = 0;
    a.lender->cpu_differs = true;
    dispatch_add_job(&dispatch, 0, NULL, 100, true);
    assert_null(take(&a, 0, false));
    dispatch_wake(&dispatch, 0);
    assert_int_equal(a.wakes, 0);
    add(100);
    dispatch_wake(&dispatch, 0);
    assert_int_equal(a.wakes, 1);
    assert_int_equal(b.wakes, 0);
}

static void a_pc_in_use_gets_the_short_tasks(void **state)
{
    (void)state;
    struct job *longest = add(300), *shortest = add(100), *middling = add(200);
    a.lender->is_in_use = true;
    assert_ptr_equal(take(&a, 0, false), shortest);
    assert_ptr_equal(take(&b, 0, false), longest);
    b.lender->is_in_use = true;
    add(50);
    assert_ptr_equal(take(&a, 0, true), middling);
}

static void a_lone_task_goes_to_an_unattended_pc(void **state)
{
    (void)state;
    a.lender->is_in_use = true;
    struct job *job = add(300);
    dispatch_wake(&dispatch, 0);
    assert_int_equal(a.wakes, 0);
    assert_int_equal(b.wakes, 1);
    assert_null(take(&a, 0, false));
    assert_ptr_equal(take(&a, AN_HOUR, false), job);
}

static void a_task_goes_only_where_it_fits(void **state)
{
    (void)state;
    struct job *big = add(300), *small = add(100);
    dispatch_expect_memory(&dispatch, big, 900);
    a.lender->spare_mb = 500;
    assert_ptr_equal(take(&a, 0, false), small);
    assert_null(for_local(0, false));
    b.lender->spare_mb = 800;
    assert_null(take(&b, 0, false));
    assert_ptr_equal(for_local(0, false), big);
}

static void give_up_on_lenders(uint64_t now)
{
    struct job *job = dispatch_add_job(&dispatch, now - AN_HOUR, NULL, 100, false);
    assert_ptr_equal(for_local(now, false), job);
    dispatch_remove_job(&dispatch, job);
    job = dispatch_add_job(&dispatch, now, NULL, 100, false);
    assert_ptr_equal(for_local(now, false), job);
    dispatch_remove_job(&dispatch, job);
}

static void busy_lenders_get_another_chance_when_one_asks(void **state)
{
    (void)state;
    give_up_on_lenders(AN_HOUR);
    assert_null(take(&a, AN_HOUR, false));
    dispatch_add_job(&dispatch, AN_HOUR, NULL, 100, false);
    assert_null(for_local(AN_HOUR, false));
}

static void busy_lenders_get_another_chance_after_a_pause(void **state)
{
    (void)state;
    uint64_t later = 2 * (uint64_t)AN_HOUR;
    give_up_on_lenders(AN_HOUR);
    dispatch_add_job(&dispatch, later, NULL, 100, false);
    assert_null(for_local(later, false));
}

static void a_task_that_is_stuck_comes_local(void **state)
{
    (void)state;
    struct job *job = add(100);
    assert_ptr_equal(take(&a, 0, false), job);
    assert_null(for_local(1000, true));
    assert_ptr_equal(for_local(AN_HOUR, false), job);
}

static void a_free_core_here_takes_a_task_that_an_owner_starves(void **state)
{
    (void)state;
    struct job *job = add(2000);
    b.lender->slots = 0;
    assert_ptr_equal(take(&a, 0, false), job);
    dispatch_lease_progress(job->leases[0], 5000, 100);
    assert_null(for_local(5000, true));
    assert_int_equal(dispatch_own_cores_needed(&dispatch, 5000), 1);
    a.lender->is_in_use = true;
    assert_int_equal(dispatch_own_cores_needed(&dispatch, 5000), 0);
    assert_null(for_local(5000, false));
    assert_ptr_equal(for_local(5000, true), job);
    dispatch_lease_progress(job->leases[0], 6000, 1000);
    assert_null(for_local(6000, true));
}

static void a_slow_pc_loses_its_long_task_and_gets_short_ones(void **state)
{
    (void)state;
    struct job *longest = add(9000), *other = add(8000), *shortest = add(100);
    add(200);
    assert_ptr_equal(take(&a, 0, false), longest);
    assert_ptr_equal(take(&b, 0, false), other);
    dispatch_lease_progress(longest->leases[0], 5000, 400);
    dispatch_lease_progress(other->leases[0], 5000, 4900);
    dispatch_tick(&dispatch);
    dispatch_remove_job(&dispatch, other);
    assert_null(take(&a, 5000, true));
    assert_ptr_equal(take(&b, 5000, false), longest);
    dispatch_remove_job(&dispatch, longest);
    assert_ptr_equal(take(&a, 5000, false), shortest);
}

static void a_cluster_of_equally_slow_pcs_races_nothing(void **state)
{
    (void)state;
    struct job *first = add(2000), *second = add(1000);
    take(&a, 0, false);
    take(&b, 0, false);
    dispatch_lease_progress(first->leases[0], 20000, 1000);
    dispatch_lease_progress(second->leases[0], 20000, 1000);
    dispatch_tick(&dispatch);
    dispatch_remove_job(&dispatch, second);
    assert_null(take(&b, 20000, false));
}

static void nothing_waits_behind_a_long_task_until_it_nearly_ends(void **state)
{
    (void)state;
    b.lender->slots = 0;
    struct job *longest = add(60000), *next = add(100);
    take(&a, 0, false);
    assert_null(take(&a, 0, true));
    dispatch_lease_progress(longest->leases[0], 60000, 60000);
    assert_ptr_equal(take(&a, 60000, true), next);
}

static void a_big_cluster_keeps_a_local_core_free_but_not_for_a_lone_task(void **state)
{
    (void)state;
    a.lender->slots = 30;
    add(100);
    assert_int_equal(dispatch_own_cores_needed(&dispatch, 0), 0);
    add(100);
    assert_int_equal(dispatch_own_cores_needed(&dispatch, 0), 1);
}

static unsigned count_woken(const struct peer *peers, size_t count)
{
    unsigned woken = 0;
    for (size_t i = 0; i < count; i++)
        woken += peers[i].wakes > 0;
    return woken;
}

static void a_cluster_is_connected_a_few_at_a_time(void **state)
{
    (void)state;
    struct peer peers[20];
    a.lender->slots = b.lender->slots = 0;
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        peers[i] = (struct peer){.lender = dispatch_add_lender(&dispatch, &peers[i])};
        peers[i].lender->slots = 1;
        add(100);
        add(100);
    }
    dispatch_wake(&dispatch, 0);
    unsigned first = count_woken(peers, COUNT_OF(peers));
    assert_in_range(first, 2, 8);
    /* One that answers makes way for the next, and so do those that never will. */
    assert_non_null(take(&peers[0], 1, false));
    dispatch_wake(&dispatch, 1);
    assert_int_equal(count_woken(peers, COUNT_OF(peers)), first + 1);
    dispatch_wake(&dispatch, AN_HOUR);
    assert_int_equal(count_woken(peers, COUNT_OF(peers)), 2 * first + 1);
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        dispatch_remove_lender(&dispatch, peers[i].lender);
}

static void an_urgent_guess_goes_first_and_does_not_give_way(void **state)
{
    (void)state;
    struct job *guess = dispatch_add_speculative_job(&dispatch, NULL, 100, false);
    struct job *urgent = dispatch_add_speculative_job(&dispatch, NULL, 9000, false);
    struct job *awaited = add(100);
    add(50);
    dispatch_make_urgent(&dispatch, urgent);
    assert_ptr_equal(take(&a, 0, false), urgent);
    assert_ptr_equal(take(&b, 0, false), awaited);
    dispatch_wake(&dispatch, 5000);
    assert_int_equal(a.cancels, 0);
    dispatch_remove_job(&dispatch, urgent);
    dispatch_remove_job(&dispatch, guess);
}

static void an_origin_that_runs_late_keeps_its_cores_free_for_a_while(void **state)
{
    (void)state;
    a.lender->slots = b.lender->slots = 4;
    add(100);
    add(100);
    assert_true(take(&a, 0, false) && take(&b, 0, false));
    a.lender->is_warm = b.lender->is_warm = true;
    dispatch_note_delay(&dispatch, 1000, 20);
    assert_int_equal(dispatch_own_cores_needed(&dispatch, 1000), 0);
    dispatch_note_delay(&dispatch, 1000, 500);
    assert_int_equal(dispatch_own_cores_needed(&dispatch, 1000), 2);
    assert_int_equal(dispatch_own_cores_needed(&dispatch, 20000), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_free_core_leaves_to_lenders_what_local_cannot_hold),
        TEST(a_barred_kind_goes_to_another_lender_or_local),
        TEST(lenders_get_the_longest_and_local_the_shortest),
        TEST(equal_jobs_leave_in_order),
        TEST(a_free_core_here_takes_a_task_that_an_owner_starves),
        TEST(a_slow_pc_loses_its_long_task_and_gets_short_ones),
        TEST(a_cluster_of_equally_slow_pcs_races_nothing),
        TEST(nothing_waits_behind_a_long_task_until_it_nearly_ends),
        TEST(a_big_cluster_keeps_a_local_core_free_but_not_for_a_lone_task),
        TEST(a_pc_in_use_gets_the_short_tasks),
        TEST(a_lone_task_goes_to_an_unattended_pc),
        TEST(a_task_goes_only_where_it_fits),
        TEST(busy_lenders_get_another_chance_when_one_asks),
        TEST(busy_lenders_get_another_chance_after_a_pause),
        TEST(a_task_that_is_stuck_comes_local),
        TEST(a_lender_gets_no_more_than_it_can_hold),
        TEST(nothing_is_held_ahead_while_a_core_idles),
        TEST(a_job_that_outlasts_the_rest_goes_to_the_first_free_core),
        TEST(a_long_job_is_held_ahead_while_much_else_waits),
        TEST(an_idle_core_takes_over_a_waiting_task),
        TEST(an_overdue_task_is_raced_and_the_loser_cancelled),
        TEST(a_task_of_unknown_length_is_left_alone_while_it_moves),
        TEST(time_spent_waiting_makes_no_task_overdue),
        TEST(a_raced_job_is_queued_only_when_both_runs_are_lost),
        TEST(stale_runs_send_a_job_local_but_returns_do_not),
        TEST(failures_keep_a_lender_out_for_longer_until_it_succeeds),
        TEST(lenders_that_failed_are_tried_again_but_not_waited_for),
        TEST(a_native_job_needs_the_same_processor),
        TEST(local_runs_what_no_lender_will),
        TEST(only_as_many_are_woken_as_there_is_work_for),
        TEST(a_refused_lender_sleeps_until_something_changes),
        TEST(a_cluster_is_connected_a_few_at_a_time),
        TEST(an_urgent_guess_goes_first_and_does_not_give_way),
        TEST(an_origin_that_runs_late_keeps_its_cores_free_for_a_while),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
