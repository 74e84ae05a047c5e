/* The node's own priority. */
#include "tests/unit/unit.h"

#include <poll.h>

#include "base/clock.h"
#include "node/host/priority.h"

#define TIMEOUT_MS 20000
#define MOST_BUDGET_NS 200000000

static bool is_realtime(void)
{
    return (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_RR;
}

static bool becomes_realtime(void)
{
    for (uint64_t deadline = clock_ms() + TIMEOUT_MS; !is_realtime() && clock_ms() < deadline;)
        poll(NULL, 0, 1);
    return is_realtime();
}

static void a_busy_node_gets_only_its_budget_of_real_time(void **state)
{
    (void)state;
    if (sched_setscheduler(0, SCHED_RR, &(struct sched_param){3})) {
        print_message("real-time priority is not permitted here\n");
        skip();
    }
    priority_set_node(false);
    priority_keep_node_responsive();
    assert_true(becomes_realtime());
    priority_set_node(false);
    assert_true(is_realtime());

    /* Each round spends one budget, and waits for the next. */
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC), realtime_ns = 0;
    for (int round = 0; round < 3; round++) {
        int64_t before = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), used = 0;
        while (is_realtime() && used < MOST_BUDGET_NS)
            used = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before;
        assert_in_range(used, 1, MOST_BUDGET_NS - 1);
        realtime_ns += used;
        assert_true(becomes_realtime());
    }
    assert_true(realtime_ns < (clock_read_ns(CLOCK_MONOTONIC) - began_ns) / 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_node_gets_only_its_budget_of_real_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
