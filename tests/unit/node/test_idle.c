#include "tests/unit/unit.h"

#include "base/limits.h"
#include "node/idle/idle.h"
#include "node/idle/combine.h"

#define IS_PRESENT(...)                                                                            \
    verdict_is_present((struct finding[]){__VA_ARGS__},                                            \
                       sizeof((struct finding[]){__VA_ARGS__}) / sizeof(struct finding))

static uid_t anyone = ANY_USER, ada = 1000;

static struct finding found(enum activity activity, enum sight sight, uid_t user)
{
    return (struct finding){.activity = activity, .sight = sight, .user = user};
}

static struct finding away_but_blind_to(uid_t *user, enum sight sight)
{
    return (struct finding){.activity = ACTIVITY_AWAY, .sight = sight, .unseen = {user, 1, 1}};
}

static void away_needs_a_witness_and_no_objection(void **state)
{
    (void)state;
    struct finding away = found(ACTIVITY_AWAY, SIGHT_NONE, 0);
    assert_true(verdict_is_present(NULL, 0));
    assert_true(IS_PRESENT(found(ACTIVITY_UNKNOWN, SIGHT_ALL, 0)));
    assert_true(IS_PRESENT(found(ACTIVITY_TOO_SOON, SIGHT_ALL, 0)));
    assert_true(IS_PRESENT(away, found(ACTIVITY_PRESENT, SIGHT_NONE, 0)));
    assert_false(IS_PRESENT(away, found(ACTIVITY_UNKNOWN, SIGHT_ALL, 0)));
    assert_false(IS_PRESENT(away, found(ACTIVITY_TOO_SOON, SIGHT_ALL, 0)));
}

static void idle_terminals_say_nothing_of_a_desktop(void **state)
{
    (void)state;
    struct finding terminal = away_but_blind_to(&anyone, SIGHT_NONE);
    assert_true(IS_PRESENT(terminal));
    assert_true(IS_PRESENT(terminal, found(ACTIVITY_UNKNOWN, SIGHT_USER, ada)));
    assert_true(IS_PRESENT(terminal, found(ACTIVITY_TOO_SOON, SIGHT_ALL, 0)));
    assert_false(IS_PRESENT(terminal, found(ACTIVITY_AWAY, SIGHT_USER, ada)));
    assert_false(IS_PRESENT(terminal, found(ACTIVITY_AWAY, SIGHT_UNNAMED, 0)));
}

static void one_user_cannot_speak_for_another(void **state)
{
    (void)state;
    struct finding logind = away_but_blind_to(&ada, SIGHT_UNNAMED);
    assert_true(IS_PRESENT(logind));
    assert_true(IS_PRESENT(logind, found(ACTIVITY_AWAY, SIGHT_USER, ada + 1)));
    assert_false(IS_PRESENT(logind, found(ACTIVITY_AWAY, SIGHT_USER, ada)));
    assert_false(IS_PRESENT(logind, found(ACTIVITY_AWAY, SIGHT_ALL, 0)));
}

static void count_change(void *context)
{
    ++*(int *)context;
}

static void close_all(struct presence *presence, uv_loop_t *loop)
{
    presence_close(presence);
    uv_run(loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(loop), 0);
}

static void trays_are_a_source_and_only_changes_are_told(void **state)
{
    (void)state;
    uv_loop_t loop;
    int changes = 0;
    uv_loop_init(&loop);
    struct presence *presence = presence_open(&loop, 0, 60, count_change, &changes);
    assert_true(presence_is_present(presence));
    assert_string_equal(presence_source_names(presence), "");
    for (int i = 0; i < 2; i++) {
        presence_report(presence, ada, false);
        uv_run(&loop, UV_RUN_NOWAIT);
    }
    assert_int_equal(changes, 1);
    assert_false(presence_is_present(presence));
    assert_string_equal(presence_source_names(presence), "tray");

    for (uid_t user = 1; user <= LIMIT_DESKTOPS; user++)
        presence_report(presence, ada + user, false);
    presence_report(presence, 1, true);
    assert_true(presence_is_present(presence));
    close_all(presence, &loop);
}

static void a_silent_tray_is_no_source(void **state)
{
    (void)state;
    uv_loop_t loop;
    int changes = 0;
    uv_loop_init(&loop);
    struct presence *presence = presence_open(&loop, 0, 60, count_change, &changes);
    loop.time -= 3 * PRESENCE_REPORT_MS; /* dates the report back, until the loop next runs */
    presence_report(presence, ada, false);
    assert_false(presence_is_present(presence));
    for (int i = 0; i < 3 && !presence_is_present(presence); i++)
        uv_run(&loop, UV_RUN_ONCE);
    assert_true(presence_is_present(presence));
    assert_string_equal(presence_source_names(presence), "");
    close_all(presence, &loop);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(away_needs_a_witness_and_no_objection),
        cmocka_unit_test(idle_terminals_say_nothing_of_a_desktop),
        cmocka_unit_test(one_user_cannot_speak_for_another),
        cmocka_unit_test(trays_are_a_source_and_only_changes_are_told),
        cmocka_unit_test(a_silent_tray_is_no_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
