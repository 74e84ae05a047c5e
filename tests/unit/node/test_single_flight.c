/* One task runs once. In each cluster pc0 is the first index node of `key`, and pc4 a guest. */
#include "tests/unit/node/cache_cluster.h"

static unsigned key;
static struct seeker first, waiters[3];

static int set_up(void **state)
{
    if (cache_cluster_set_up(state))
        return -1;
    pcs_start(0, 4);
    pc_start(&pcs[4], true);
    key = key_kept_by(&pcs[0]);
    return 0;
}

static int tear_down(void **state)
{
    seeker_end(&first, false);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        seeker_end(&waiters[i], false);
    return cache_cluster_tear_down(state);
}

static unsigned count_missed(void)
{
    return waiters[0].has_missed + waiters[1].has_missed + waiters[2].has_missed;
}

static unsigned count_found(void)
{
    return waiters[0].has_found + waiters[1].has_found + waiters[2].has_found;
}

static void run_a_while(void)
{
    for (int i = 0; i < 200; i++)
        turn();
}

/* They wait in this order: on the index node, on another member and on the guest. */
static void queue_up(struct pc *claimant, unsigned variant)
{
    static const size_t places[] = {0, 2, 4};
    seek(&first, claimant, key, 0, true);
    RUN_UNTIL(first.has_missed);
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        seek(&waiters[i], &pcs[places[i]], key, variant, true);
        RUN_UNTIL(pcs[0].remote_cache->waiters == i + 2);
    }
    run_a_while();
    assert_int_equal(count_missed() + count_found(), 0);
}

static void waiters_get_what_the_claimant_publishes(void **state)
{
    (void)state;
    queue_up(&pcs[2], 0);
    pc_publish(&pcs[2], key, 0);
    seeker_end(&first, true);
    RUN_UNTIL(count_found() == 3);
    RUN_UNTIL(!pcs[0].remote_cache->flights_by_key.count);
}

static void waiters_get_what_a_lender_publishes_late(void **state)
{
    (void)state;
    queue_up(&pcs[4], 0);
    seeker_end(&first, true);
    run_a_while();
    assert_int_equal(count_missed(), 0);
    pc_publish(&pcs[3], key, 0);
    RUN_UNTIL(count_found() == 3);
}

static void waiters_with_other_headers_all_run(void **state)
{
    (void)state;
    queue_up(&pcs[1], 1);
    pc_publish(&pcs[1], key, 0);
    RUN_UNTIL(count_missed() == 3);
}

static void a_result_that_never_comes_is_not_waited_for(void **state)
{
    (void)state;
    queue_up(&pcs[1], 0);
    seeker_end(&first, true);
    RUN_UNTIL(count_missed() == 3);
}

static void a_claim_is_handed_on_once(void **state)
{
    (void)state;
    queue_up(&pcs[1], 0);
    seeker_end(&first, false);
    RUN_UNTIL(waiters[0].has_missed);
    run_a_while();
    assert_int_equal(count_missed(), 1);
    seeker_end(&waiters[0], false);
    RUN_UNTIL(count_missed() == 3);
}

static void an_heir_finishes_for_a_claimant_that_crashed(void **state)
{
    (void)state;
    queue_up(&pcs[1], 0);
    seeker_end(&waiters[0], false);
    remote_cache_disconnect(pcs[1].remote_cache);
    RUN_UNTIL(waiters[1].has_missed);
    pc_publish(&pcs[2], key, 0);
    RUN_UNTIL(waiters[2].has_found);
}

static void a_claim_ends_with_its_claimants_membership(void **state)
{
    (void)state;
    queue_up(&pcs[1], 0);
    pc_report(&pcs[1], MEMBER_DEAD);
    RUN_UNTIL(waiters[0].has_missed);
}

static void a_claimant_that_falls_silent_loses_its_claim(void **state)
{
    (void)state;
    queue_up(&pcs[1], 0);
    uv_timer_stop(&pcs[1].remote_cache->tick);
    pcs[1].remote_cache->is_hurried = true; /* so that nothing starts it again */
    RUN_UNTIL(waiters[0].has_missed);
    assert_int_equal(count_missed(), 1); /* the others have kept their places */
}

static void waiters_outlive_the_index_node(void **state)
{
    (void)state;
    queue_up(&pcs[1], 0);
    seeker_end(&waiters[0], false);
    pc_crash(&pcs[0]);
    RUN_UNTIL(count_missed() == 2);
}

static void a_claim_runs_out(void **state)
{
    (void)state;
    pcs[0].remote_cache->flight_ms = 1500;
    seek(&first, &pcs[1], key, 0, true);
    RUN_UNTIL(first.has_missed);
    seek(&waiters[0], &pcs[2], key, 0, true);
    RUN_UNTIL(waiters[0].has_missed);
}

static void a_lookup_without_claims_does_not_wait(void **state)
{
    (void)state;
    queue_up(&pcs[1], 0);
    assert_int_equal(count_findable(&pcs[3], key + 1, 0), 0);
    assert_int_equal(pcs[0].remote_cache->waiters, 4);
}

static void a_lone_pc_runs_a_task_once(void **state)
{
    (void)state;
    for (size_t i = 1; i < 4; i++)
        pc_stop(&pcs[i]);
    seek(&first, &pcs[0], key, 0, true);
    seek(&waiters[0], &pcs[0], key, 0, true);
    run_a_while();
    assert_true(first.has_missed && !waiters[0].has_missed);
    storage_keep(remote_cache_storage(pcs[0].remote_cache), &first.wanted.entry);
    seeker_end(&first, false);
    RUN_UNTIL(waiters[0].has_found);
    assert_string_equal(waiters[0].node, "pc0");
    assert_int_equal(pcs[0].remote_cache->channel_count + pcs[0].remote_cache->flights_by_key.count,
                     0);
}

#define IN_CLUSTER(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(waiters_get_what_the_claimant_publishes),
        IN_CLUSTER(waiters_get_what_a_lender_publishes_late),
        IN_CLUSTER(waiters_with_other_headers_all_run),
        IN_CLUSTER(a_result_that_never_comes_is_not_waited_for),
        IN_CLUSTER(a_claim_is_handed_on_once),
        IN_CLUSTER(an_heir_finishes_for_a_claimant_that_crashed),
        IN_CLUSTER(a_claim_ends_with_its_claimants_membership),
        IN_CLUSTER(a_claimant_that_falls_silent_loses_its_claim),
        IN_CLUSTER(waiters_outlive_the_index_node),
        IN_CLUSTER(a_claim_runs_out),
        IN_CLUSTER(a_lookup_without_claims_does_not_wait),
        IN_CLUSTER(a_lone_pc_runs_a_task_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
