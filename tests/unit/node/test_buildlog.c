#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/frame.h"
#include "base/wire.h"
#include "node/buildlog/bottleneck.h"
#include "node/buildlog/chrome_trace.h"
#include "node/buildlog/writer.h"

#define SECOND UINT64_C(1000000)

/* In seconds. It runs locally if it has no node. The keys and numbers below are spelt out, as
 * logs that are already stored have them. */
struct stored_task {
    const char *node;
    uint64_t start, wait, fetch, run, back;
    enum attempt_result ending;
};

static void end_message(struct buf *record, struct buf *message)
{
    frame_append(record, buf_span(message));
    buf_free(message);
}

static void put_sample(struct buf *record, uint64_t at, uint64_t cores, uint64_t node_percent)
{
    struct buf message = {0};
    struct wire_out out = wire_begin_message(&message, BUILDLOG_SAMPLE);
    wire_put_uint(&out, "at", at);
    wire_put_uint(&out, "cores", cores);
    wire_put_uint(&out, "node_us", at * node_percent / 100);
    end_message(record, &message);
}

static struct buf begin_record(uint64_t version, uint64_t cores, uint64_t node_percent)
{
    struct buf record = {0}, message = {0};
    struct wire_out out = wire_begin_message(&message, BUILDLOG_BUILD);
    wire_put_uint(&out, "v", version);
    wire_put_text(&out, "node", "origin");
    wire_put_uint(&out, "cpus", 2);
    end_message(&record, &message);
    put_sample(&record, 0, cores, node_percent);
    put_sample(&record, 100 * SECOND, cores, node_percent);
    return record;
}

static void put_task(struct buf *record, const char *path, struct stored_task task)
{
    struct buf message = {0};
    uint64_t end = (task.start + task.wait + task.fetch + task.run + task.back) * SECOND;
    struct wire_out out = wire_begin_message(&message, BUILDLOG_TASK);
    wire_put_text(&out, "path", path);
    wire_put_uint(&out, "start", task.start * SECOND);
    wire_put_uint(&out, "end", end);
    wire_put_uint(&out, "site", task.node ? 2 : 1);
    wire_put_bool(&out, "travels", task.node != NULL);
    struct wire_out runs = wire_put_array(&out, "runs"), run = wire_put_map(&runs, NULL);
    if (task.node)
        wire_put_text(&run, "node", task.node);
    wire_put_uint(&run, "start", (task.start + task.wait) * SECOND);
    wire_put_uint(&run, "end", end);
    wire_put_uint(&run, "fetch", task.fetch * SECOND);
    wire_put_uint(&run, "wall", (task.fetch + task.run) * SECOND);
    wire_put_uint(&run, "fate", task.ending);
    end_message(record, &message);
}

/* Ten rounds of `jobs` such tasks. */
static void put_rounds(struct buf *record, unsigned jobs, struct stored_task task)
{
    for (unsigned i = 0; i < 10 * jobs; i++) {
        task.start = i / jobs * (task.wait + task.fetch + task.run + task.back);
        put_task(record, "/app/a.c", task);
    }
}

static struct logged_build parse(struct buf *record)
{
    struct logged_build build = {0};
    assert_int_equal(buildlog_parse(&build, buf_span(record), NULL), 0);
    buf_free(record);
    return build;
}

static void assert_verdict(struct buf *record, const char *name, const char *evidence)
{
    struct logged_build build = parse(record);
    struct bottleneck bottleneck;
    bottleneck_find(&build, &bottleneck);
    assert_string_equal(limiter_names[bottleneck.limiter], name);
    if (!strstr(bottleneck.evidence, evidence))
        fail_msg("%s", bottleneck.evidence);
    logged_build_free(&build);
}

static void each_limit_is_recognised(void **state)
{
    (void)state;
    static const struct {
        uint64_t cores, node_percent;
        unsigned jobs;
        struct stored_task task;
        const char *name, *evidence;
    } cases[] = {
        {8, 5, 8, {"pc", .fetch = 2, .run = 1, .back = 1}, "network", "For 75%"},
        {8, 5, 8, {"pc", .wait = 1, .run = 1}, "peers", "4.0 tasks were waiting"},
        {8, 5, 8, {"pc", .run = 1}, "peers", "8.0 of 8 cores"},
        {32, 5, 2, {"pc", .run = 1}, "jobs", "kept 2.0 tasks under way, and the mesh had 32"},
        {32, 95, 8, {"pc", .run = 1}, "origin", "95% of a core"},
        {32, 5, 8, {NULL, .wait = 3, .run = 1}, "origin", "8.0 tasks that cannot run remotely"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buf record = begin_record(BUILDLOG_VERSION, cases[i].cores, cases[i].node_percent);
        put_rounds(&record, cases[i].jobs, cases[i].task);
        assert_verdict(&record, cases[i].name, cases[i].evidence);
    }
}

static void a_long_task_and_a_long_pause_are_recognised(void **state)
{
    (void)state;
    struct buf record = begin_record(BUILDLOG_VERSION, 8, 5);
    put_rounds(&record, 7, (struct stored_task){"pc", .run = 1});
    put_task(&record, "/app/huge.c", (struct stored_task){"pc", .run = 40});
    assert_verdict(&record, "longest", "huge.c, took 40.00 s");

    record = begin_record(BUILDLOG_VERSION, 8, 5);
    put_task(&record, "/app/a.c", (struct stored_task){"pc", .run = 1});
    put_task(&record, "/app/b.c", (struct stored_task){"pc", .start = 30, .run = 1});
    assert_verdict(&record, "origin", "only 0.0 tasks");
}

static void spans_on_a_track_never_overlap(void **state)
{
    (void)state;
    struct buf record = begin_record(BUILDLOG_VERSION, 8, 5);
    for (uint64_t i = 0; i < 200; i++)
        put_task(&record, "/a.c",
                 (struct stored_task){i % 2 ? "one" : "two", i * 7 % 50, i % 3, i % 4, 1 + i % 5,
                                      i % 2, i % 9 ? ATTEMPT_USED : ATTEMPT_LOST_RACE});
    struct logged_build build = parse(&record);
    const struct task_span *end = build.spans.items + build.spans.count;
    for (const struct task_span *a = build.spans.items; a < end; a++)
        for (const struct task_span *b = a + 1; b < end; b++)
            assert_false(a->group == b->group && a->track == b->track && a->start < b->end &&
                         b->start < a->end);
    struct buf json = {0};
    chrome_trace_write_json(&build, &json);
    assert_non_null(strstr(buf_text(&json), "lost a race: /a.c"));
    buf_free(&json);
    logged_build_free(&build);
}

static void a_damaged_record_is_refused_or_read_in_part(void **state)
{
    (void)state;
    struct logged_build build = {0};
    struct err err;
    struct buf record = begin_record(BUILDLOG_VERSION + 1, 8, 5), page = {0};
    assert_int_equal(buildlog_parse(&build, buf_span(&record), &err), -1);
    assert_non_null(strstr(err.text, "another version"));
    buf_free(&record);

    /* The first version had no reason codes, and neither have these tasks. */
    record = begin_record(1, 8, 5);
    put_task(&record, "/app/a.c", (struct stored_task){"pc", 1, 1, 1, 1, 1, ATTEMPT_USED});
    put_task(&record, "/app/b.c", (struct stored_task){"pc", .run = 1});
    assert_int_equal(buildlog_parse(&build, span_of(record.data, record.size - 1), &err), 0);
    assert_int_equal(build.tasks.count, 1);
    assert_int_equal(build.tasks.items[0].where, WHERE_REMOTE);
    for (size_t i = 0; i < record.size; i++) {
        logged_build_free(&build);
        build = (struct logged_build){0};
        record.data[i] ^= 0x5b;
        page.size = 0;
        if (!buildlog_parse(&build, buf_span(&record), &err))
            chrome_trace_write_page(&build, &page);
        record.data[i] ^= 0x5b;
    }
    logged_build_free(&build);
    buf_free(&record);
    buf_free(&page);
}

static uint32_t count_cores(void *context)
{
    (void)context;
    return 8;
}

static void events_come_back_as_tasks(void **state)
{
    (void)state;
    char dir[] = "/tmp/mesh-buildlog-XXXXXX", *argv[] = {"cc", "-c", "a.c", NULL};
    assert_non_null(mkdtemp(dir));
    struct buildlog *log =
        buildlog_open(dir, &(struct buildlog_options){"here", 2, count_cores, NULL});
    struct task command = {"cc", "/app", .argv = strings_borrow(argv)};
    for (enum where where = 0; where < WHERE_COUNT; where++) {
        struct buildlog_task *task =
            buildlog_begin(log, &command, &(struct plan){.placement = PLACE_LOCAL}, true);
        buildlog_lease_started(task, 7, "ann");
        usleep(100);
        if (where == WHERE_LOCAL)
            buildlog_local_run_started(task);
        if (where == WHERE_REMOTE)
            buildlog_lease_ended(task, 7, (struct buildlog_attempt){.cpu_ms = 9});
        buildlog_finish(task,
                        &(struct task_event){where, "ann", "why", .reason_code = REASON_LINK});
    }
    buildlog_discard(buildlog_begin(log, &command, &(struct plan){.placement = PLACE_LOCAL}, true));
    buildlog_close(log);

    struct buf bytes = {0};
    char *path = mem_format("%s/logbook/last-build", dir);
    assert_int_equal(file_read(path, MIB, &bytes, NULL), 0);
    struct logged_build build = parse(&bytes);
    assert_int_equal(build.tasks.count, WHERE_COUNT);
    for (enum where where = 0; where < WHERE_COUNT; where++) {
        const struct logged_task *task = &build.tasks.items[where];
        assert_int_equal(task->where, where);
        assert_int_equal(task->miss, where == WHERE_CACHE ? MISS_NONE : MISS_OFF);
        assert_int_equal(task->reason_code, REASON_LINK);
        assert_string_equal(task->path, "/app/a.c");
    }
    size_t on_lender = 0;
    for (const struct task_span *span = build.spans.items;
         span < build.spans.items + build.spans.count; span++) {
        if (span->group <= GROUP_ORIGIN)
            continue;
        on_lender++;
        assert_int_equal(span->ending,
                         span->task == WHERE_REMOTE ? ATTEMPT_USED : ATTEMPT_CANCELLED);
    }
    assert_int_equal(on_lender, WHERE_COUNT);
    logged_build_free(&build);
    free(path);
    file_remove_tree(AT_FDCWD, dir);
}

static void old_notes_give_way_to_new_ones(void **state)
{
    (void)state;
    char dir[] = "/tmp/mesh-notes-XXXXXX";
    assert_non_null(mkdtemp(dir));
    struct input_history *notes = input_history_open(dir);
    struct buf found = {0};
    uint8_t *noise = mem_new(MIB);
    for (uint64_t i = 0, seed = 1; i < MIB; i++)
        noise[i] = (uint8_t)((seed = seed * 6364136223846793005U + 1) >> 56);
    uint64_t last = LIMIT_INPUT_HISTORY / MIB + 2;
    for (uint64_t key = 1; key <= last; key++)
        input_history_put(notes, &key, 1, 7, span_of(noise, MIB));
    input_history_close(notes);

    notes = input_history_open(dir);
    assert_false(input_history_get(notes, 1, &found));
    assert_false(input_history_is_current(notes, last, 8));
    assert_true(input_history_is_current(notes, 10, 7));
    assert_true(input_history_get(notes, last, &found));
    assert_true(span_equal(buf_span(&found), span_of(noise, MIB)));
    input_history_close(notes);
    buf_free(&found);
    free(noise);
    file_remove_tree(AT_FDCWD, dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_limit_is_recognised),
        cmocka_unit_test(a_long_task_and_a_long_pause_are_recognised),
        cmocka_unit_test(spans_on_a_track_never_overlap),
        cmocka_unit_test(a_damaged_record_is_refused_or_read_in_part),
        cmocka_unit_test(events_come_back_as_tasks),
        cmocka_unit_test(old_notes_give_way_to_new_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
