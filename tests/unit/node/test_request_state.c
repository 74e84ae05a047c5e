/* The moves between a request's states, and where a new request goes. */
#include "tests/unit/unit.h"

#include "node/origin/request_state.h"

/* A bit for each state that one or more moves lead to. */
static unsigned reachable_from(enum request_state start)
{
    unsigned reached = 0;
    for (int round = 0; round < REQUEST_STATE_COUNT; round++)
        for (enum request_state from = 0; from < REQUEST_STATE_COUNT; from++)
            for (enum request_state to = 0; to < REQUEST_STATE_COUNT; to++)
                if ((from == start || reached >> from & 1) && request_state_may_move(from, to))
                    reached |= 1U << to;
    return reached;
}

static void every_state_is_reached_and_can_end_once(void **state)
{
    (void)state;
    assert_int_equal(reachable_from(REQUEST_NEW), (1U << REQUEST_STATE_COUNT) - 2);
    for (enum request_state from = 0; from < REQUEST_DONE; from++)
        assert_true(request_state_may_move(from, REQUEST_DONE));
    assert_int_equal(reachable_from(REQUEST_DONE), 0);
}

static void a_request_runs_locally_at_most_once(void **state)
{
    (void)state;
    for (enum request_state from = 0; from < REQUEST_STATE_COUNT; from++) {
        bool was_local = request_state_is_local(from);
        assert_false(was_local && reachable_from(from) >> from & 1);
        for (enum request_state to = 0; to < REQUEST_DONE; to++) {
            if (request_state_may_move(from, to) && was_local)
                assert_true(request_state_is_local(to));
            else if (request_state_may_move(from, to) && request_state_is_local(to))
                assert_int_equal(to, REQUEST_LOCAL);
        }
    }
}

static void a_request_that_has_fallen_back_is_never_lent_again(void **state)
{
    (void)state;
    assert_false(reachable_from(REQUEST_AWAITING_CORE) >> REQUEST_DISPATCHED & 1);
    assert_int_equal(reachable_from(REQUEST_REFUSED), 1U << REQUEST_DONE);
}

static void the_first_reason_to_run_locally_is_given(void **state)
{
    (void)state;
    static const struct plan remote = {.placement = PLACE_ANYWHERE};
    static const struct plan local = {.placement = PLACE_LOCAL, .reason = "odd"};
    static const struct plan query = {.placement = PLACE_LOCAL_NOW, .reason = "a query"};
    static const struct {
        struct route_inputs inputs;
        enum request_state next;
        enum reason_code code;
        const char *text;
        bool may_adopt;
    } cases[] = {
        {{.plan = &remote}, REQUEST_LOOKING_UP, REASON_NONE, "", true},
        {{.plan = &query}, REQUEST_LOCAL, REASON_COMMAND, "a query", false},
        {{&local, "ulimit", true, true, "link"},
         REQUEST_AWAITING_CORE,
         REASON_COMMAND,
         "odd",
         false},
        {{&remote, "ulimit", true, true, "link"},
         REQUEST_AWAITING_CORE,
         REASON_ULIMIT,
         "ulimit",
         false},
        {{&remote, "a tty", false, true, "link"},
         REQUEST_AWAITING_CORE,
         REASON_COMMAND,
         "a tty",
         false},
        {{&remote, NULL, false, true, "link"},
         REQUEST_AWAITING_CORE,
         REASON_CONTAINER,
         NULL,
         false},
        {{&remote, NULL, false, false, "link"}, REQUEST_AWAITING_CORE, REASON_LINK, "link", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct route route = request_route(&cases[i].inputs);
        assert_int_equal(route.next, cases[i].next);
        assert_true(request_state_may_move(REQUEST_NEW, route.next));
        assert_int_equal(route.reason.code, cases[i].code);
        assert_int_equal(route.may_adopt, cases[i].may_adopt);
        if (cases[i].text)
            assert_string_equal(route.reason.text, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_state_is_reached_and_can_end_once),
        cmocka_unit_test(a_request_runs_locally_at_most_once),
        cmocka_unit_test(a_request_that_has_fallen_back_is_never_lent_again),
        cmocka_unit_test(the_first_reason_to_run_locally_is_given),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
