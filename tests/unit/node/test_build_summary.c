#include "tests/unit/unit.h"

#include "base/frame.h"
#include "node/build/summary.h"
#include "node/wrapper/task_log.h"

static void put(struct buf *report, struct task_event event)
{
    task_log_format_report(&event, (struct strings){0}, report);
}

static void a_report_cut_anywhere_gives_the_same_summary(void **state)
{
    (void)state;
    struct buf report = {0};
    put(&report, (struct task_event){WHERE_LOCAL, .reason = "odd\t\n\033"});
    put(&report, (struct task_event){WHERE_REMOTE, .node = "ann"});
    put(&report, (struct task_event){WHERE_REMOTE, .node = "bob"});
    frame_append(&report, span_of_text("nonsense"));
    put(&report, (struct task_event){WHERE_REMOTE, .node = "bob"});
    put(&report, (struct task_event){.where = WHERE_COUNT});
    put(&report, (struct task_event){.where = WHERE_CACHE});
    put(&report, (struct task_event){WHERE_REMOTE, .node = "unfinished"});
    report.size--;
    for (size_t cut = 0; cut <= report.size; cut++) {
        struct build_summary summary = {0};
        struct buf text = {0};
        build_summary_feed(&summary, span_of(report.data, cut));
        build_summary_feed(&summary, span_of(report.data + cut, report.size - cut));
        build_summary_format(&summary, 65000, &text);
        assert_string_equal(
            buf_text(&text),
            "mesh: 5 compiles in 1 min 05 s: 3 on 2 peers, 1 from the cache, 1 locally\n"
            "      2 on bob\n"
            "      1 on ann\n"
            "      1 locally: odd???\n");
        buf_free(&text);
        build_summary_free(&summary);
    }
    buf_free(&report);
}

static void rare_reasons_are_summed(void **state)
{
    (void)state;
    struct build_summary summary = {0};
    struct buf text = {0};
    for (const char *reason = "abcdee"; *reason; reason++)
        put(&text, (struct task_event){WHERE_LOCAL, .reason = {*reason}});
    build_summary_feed(&summary, buf_span(&text));
    text.size = 0;
    build_summary_format(&summary, 1500, &text);
    assert_string_equal(buf_text(&text), "mesh: 6 compiles in 1.5 s: 6 locally\n"
                                         "      2 locally: e\n"
                                         "      1 locally: a\n"
                                         "      1 locally: b\n"
                                         "      2 locally: other reasons\n");
    buf_free(&text);
    build_summary_free(&summary);
}

static void each_withheld_variable_is_named_once(void **state)
{
    (void)state;
    struct build_summary summary = {0};
    struct buf text = {0};
    struct task_event recipe = {WHERE_REMOTE, "ann", .is_recipe = true};
    task_log_format_report(&recipe, strings_borrow((char *[]){"A", NULL}), &text);
    task_log_format_report(&recipe, strings_borrow((char *[]){"A", "B\033", NULL}), &text);
    build_summary_feed(&summary, buf_span(&text));
    text.size = 0;
    build_summary_format(&summary, 1500, &text);
    assert_string_equal(buf_text(&text), "mesh: 2 recipes in 1.5 s: 2 on 1 peer, 0 locally\n"
                                         "      2 on ann\n"
                                         "mesh: withheld from peers as possible secrets: A, B? "
                                         "(MESH_PASS=NAME,... sends them)\n");
    buf_free(&text);
    build_summary_free(&summary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_cut_anywhere_gives_the_same_summary),
        cmocka_unit_test(rare_reasons_are_summed),
        cmocka_unit_test(each_withheld_variable_is_named_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
