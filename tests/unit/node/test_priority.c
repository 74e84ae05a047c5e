/* The node's own priority. */
#include "tests/unit/unit.h"

#include <poll.h>

#include "base/clock.h"
#include "node/host/priority.h"

static bool is_realtime(void)
{
    return (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_RR;
}

static bool becomes_realtime(void)
{
    for (int i = 0; i < 1000 && !is_realtime(); i++)
        poll(NULL, 0, 10);
    return is_realtime();
}

static void a_busy_node_gets_only_its_ration_of_real_time(void **state)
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

    int64_t realtime_ns = 0, before = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    for (uint64_t end = clock_ms() + 1000; clock_ms() < end;) {
        int64_t now = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        realtime_ns += is_realtime() ? now - before : 0;
        before = now;
    }
    assert_in_range(realtime_ns / 1000000, 1, 200);
    assert_true(becomes_realtime());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_node_gets_only_its_ration_of_real_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
