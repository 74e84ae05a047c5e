#include "base/clock.h"
#include "base/limits.h"
#include "node/idle/idle.h"
#include "node/idle/source.h"
#include "tests/unit/unit.h"

#define IS_PRESENT(...)                                                                            \
    idle_combine((struct idle_finding[]){__VA_ARGS__},                                             \
                 sizeof((struct idle_finding[]){__VA_ARGS__}) / sizeof(struct idle_finding))

static uid_t anyone = ANY_USER, ada = 1000;

static struct idle_finding found(enum activity activity, enum idle_coverage coverage, uid_t user)
{
    return (struct idle_finding){.activity = activity, .coverage = coverage, .user = user};
}

static struct idle_finding away_but_blind_to(uid_t *user, enum idle_coverage coverage)
{
    return (struct idle_finding){
        .activity = ACTIVITY_AWAY, .coverage = coverage, .unseen = {user, 1, 1}};
}

static void away_needs_a_source_and_no_objection(void **state)
{
    (void)state;
    struct idle_finding away = found(ACTIVITY_AWAY, COVERAGE_NONE, 0);
    assert_true(idle_combine(NULL, 0));
    assert_true(IS_PRESENT(found(ACTIVITY_UNKNOWN, COVERAGE_ALL, 0)));
    assert_true(IS_PRESENT(found(ACTIVITY_TOO_SOON, COVERAGE_ALL, 0)));
    assert_true(IS_PRESENT(away, found(ACTIVITY_PRESENT, COVERAGE_NONE, 0)));
    assert_false(IS_PRESENT(away, found(ACTIVITY_UNKNOWN, COVERAGE_ALL, 0)));
    assert_false(IS_PRESENT(away, found(ACTIVITY_TOO_SOON, COVERAGE_ALL, 0)));
}

static void idle_terminals_say_nothing_of_a_desktop(void **state)
{
    (void)state;
    struct idle_finding terminal = away_but_blind_to(&anyone, COVERAGE_NONE);
    assert_true(IS_PRESENT(terminal));
    assert_true(IS_PRESENT(terminal, found(ACTIVITY_UNKNOWN, COVERAGE_USER, ada)));
    assert_true(IS_PRESENT(terminal, found(ACTIVITY_TOO_SOON, COVERAGE_ALL, 0)));
    assert_false(IS_PRESENT(terminal, found(ACTIVITY_AWAY, COVERAGE_USER, ada)));
    assert_false(IS_PRESENT(terminal, found(ACTIVITY_AWAY, COVERAGE_UNNAMED, 0)));
}

static void one_user_cannot_speak_for_another(void **state)
{
    (void)state;
    struct idle_finding logind = away_but_blind_to(&ada, COVERAGE_UNNAMED);
    assert_true(IS_PRESENT(logind));
    assert_true(IS_PRESENT(logind, found(ACTIVITY_AWAY, COVERAGE_USER, ada + 1)));
    assert_false(IS_PRESENT(logind, found(ACTIVITY_AWAY, COVERAGE_USER, ada)));
    assert_false(IS_PRESENT(logind, found(ACTIVITY_AWAY, COVERAGE_ALL, 0)));
}

static void count_change(void *context)
{
    ++*(int *)context;
}

static void close_all(struct idle_monitor *idle, uv_loop_t *loop)
{
    idle_close(idle);
    uv_run(loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(loop), 0);
}

static void trays_are_a_source_and_only_changes_are_told(void **state)
{
    (void)state;
    uv_loop_t loop;
    int changes = 0;
    uv_loop_init(&loop);
    struct idle_monitor *idle = idle_open(&loop, 0, 60, count_change, &changes);
    assert_true(idle_owner_is_present(idle));
    assert_string_equal(idle_source_names(idle), "");
    idle_report(idle, ada, false);
    for (uint64_t end = clock_ms() + 20000; !changes && clock_ms() < end;)
        uv_run(&loop, UV_RUN_ONCE);
    idle_report(idle, ada, false);
    uv_run(&loop, UV_RUN_NOWAIT);
    assert_int_equal(changes, 1);
    assert_false(idle_owner_is_present(idle));
    assert_string_equal(idle_source_names(idle), "tray");

    for (uid_t user = 1; user <= LIMIT_DESKTOPS; user++)
        idle_report(idle, ada + user, false);
    idle_report(idle, 1, true);
    assert_true(idle_owner_is_present(idle));
    close_all(idle, &loop);
}

static void a_silent_tray_is_no_source(void **state)
{
    (void)state;
    uv_loop_t loop;
    int changes = 0;
    uv_loop_init(&loop);
    struct idle_monitor *idle = idle_open(&loop, 0, 60, count_change, &changes);
    loop.time -= 3 * IDLE_REPORT_MS; /* dates the report back, until the loop next runs */
    idle_report(idle, ada, false);
    assert_false(idle_owner_is_present(idle));
    for (uint64_t end = clock_ms() + 20000; !idle_owner_is_present(idle) && clock_ms() < end;)
        uv_run(&loop, UV_RUN_ONCE);
    assert_true(idle_owner_is_present(idle));
    assert_string_equal(idle_source_names(idle), "");
    close_all(idle, &loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(away_needs_a_source_and_no_objection),
        cmocka_unit_test(idle_terminals_say_nothing_of_a_desktop),
        cmocka_unit_test(one_user_cannot_speak_for_another),
        cmocka_unit_test(trays_are_a_source_and_only_changes_are_told),
        cmocka_unit_test(a_silent_tray_is_no_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
