#include "tests/unit/unit.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "node/stats/history.h"

static void add_tasks(const char *dir, size_t count)
{
    struct history *history = history_open(dir, 2);
    for (size_t i = 0; i < count; i++)
        history_add_task(history, &(struct task_event){WHERE_REMOTE, .ms = 10, .work_ms = 7});
    history_add_task(history, &(struct task_event){WHERE_NOWHERE, .ms = 10});
    history_close(history);
}

static uint64_t count_tasks(const char *dir)
{
    struct stats_totals totals;
    struct history *history = history_open(dir, 2);
    history_totals(history, 3600, &totals);
    history_close(history);
    assert_int_equal(totals.figures[FIGURE_MS], 10 * totals_tasks(&totals));
    return totals_tasks(&totals);
}

static void damage_loses_only_what_is_damaged_and_the_size_is_bounded(void **state)
{
    (void)state;
    char dir[] = "/tmp/mesh-history-XXXXXX", path[64];
    assert_non_null(mkdtemp(dir));
    text_format(path, sizeof path, "%s/" HISTORY_FILE, dir);
    add_tasks(dir, 100);
    int fd = open(path, O_WRONLY);
    assert_int_equal(pwrite(fd, "x", 1, 5 * HISTORY_RECORD_SIZE + 4), 1);
    assert_int_equal(pwrite(fd, (char[HISTORY_RECORD_SIZE]){0}, HISTORY_RECORD_SIZE, 0),
                     HISTORY_RECORD_SIZE);
    assert_int_equal(ftruncate(fd, 100 * HISTORY_RECORD_SIZE - 3), 0);
    close(fd);
    assert_int_equal(count_tasks(dir), 97);
    add_tasks(dir, 10);
    assert_int_equal(count_tasks(dir), 107);

    size_t per_file = LIMIT_HISTORY_FILE / HISTORY_RECORD_SIZE;
    add_tasks(dir, 5 * per_file / 2);
    assert_in_range(count_tasks(dir), per_file, 2 * per_file);
    file_remove_tree(AT_FDCWD, dir);
}

/* What a PC whose clock reads `now` sends, if it was up for 2 h and busy for half an hour. */
static void merge_pc(struct stats_totals *total, uint32_t now, uint32_t first_ms)
{
    struct buf records = {0}, message = {0};
    struct stats_totals own = {0}, received;
    struct wire_doc doc;
    history_record_append(&records,
                          &(struct history_record){HISTORY_LOCAL, false, now - 86400, 5, 5});
    history_record_append(&records, &(struct history_record){HISTORY_UP, false, now, 7200000, 4});
    history_record_append(&records,
                          &(struct history_record){HISTORY_LENT, false, now - 3000, 1800000, 900});
    for (uint32_t i = 0; i < 500; i++)
        history_record_append(
            &records, &(struct history_record){HISTORY_CACHE, true, now - i, first_ms + i, 1});
    totals_add(&own, (struct time_window){now, 86400}, buf_span(&records));
    struct wire_out out = wire_begin(&message);
    totals_write(&own, &out);
    assert_int_equal(wire_parse(&doc, buf_span(&message), NULL), 0);
    totals_read(&received, &doc.root);
    totals_merge(total, &received);
    wire_doc_free(&doc);
    buf_free(&message);
    buf_free(&records);
}

static void pcs_whose_clocks_disagree_merge(void **state)
{
    (void)state;
    struct stats_totals total = {0};
    merge_pc(&total, 1800000000, 1);
    merge_pc(&total, 1800000000 + 5 * 3600 + 17, 501);
    assert_int_equal(totals_tasks(&total), 1000);
    assert_int_equal(total.figures[FIGURE_LENT_CPU_MS], 1800);
    for (uint64_t percent = 1; percent <= 100; percent++)
        assert_in_range(totals_percentile_ms(&total, (unsigned)percent) * 10, percent * 93,
                        percent * 107);
    assert_int_equal(total.used_ms[TOTALS_PERIODS - 1], 2 * 600000);
    assert_int_equal(total.used_ms[TOTALS_PERIODS - 2], 2 * 1200000);
    assert_int_equal(totals_idle_ms(&total), 2 * (4 * 7200000 - 1800000));
}

static void the_longest_duration_has_a_bucket(void **state)
{
    (void)state;
    struct buf records = {0};
    struct stats_totals totals = {0};
    history_record_append(&records, &(struct history_record){HISTORY_LOCAL, false, UINT32_MAX,
                                                             UINT32_MAX, UINT32_MAX});
    totals_add(&totals, (struct time_window){1800000000, 1}, buf_span(&records));
    assert_int_equal(totals.durations[TOTALS_BUCKETS - 1], 1);
    assert_in_range(totals_used_ms(&totals), 950, 1000);
    buf_free(&records);
}

static void version_1_records_are_read(void **state)
{
    (void)state;
    /* Local, remote, cached, lent and up; they took 100 to 500 ms, with amounts of 10 to 50. */
    static const char stored[] = "\x00\xd2\x49\x6b\x64\x00\x00\x00\x0a\x00\x00\x00\x80\xaf\xe3\x86"
                                 "\x00\xd2\x49\x6b\xc8\x00\x00\x00\x14\x00\x00\x00\x01\x4d\x3e\x41"
                                 "\x00\xd2\x49\x6b\x2c\x01\x00\x00\x1e\x00\x00\x00\x82\xae\x8c\xd1"
                                 "\x00\xd2\x49\x6b\x90\x01\x00\x00\x28\x00\x00\x00\x03\xf7\xea\x2d"
                                 "\x00\xd2\x49\x6b\xf4\x01\x00\x00\x32\x00\x00\x00\x04\x90\x9f\x3a";
    static const uint64_t figures[FIGURE_COUNT] = {
        [FIGURE_LOCAL] = 1,        [FIGURE_REMOTE] = 1,
        [FIGURE_CACHE] = 1,        [FIGURE_LOOKUPS] = 2,
        [FIGURE_MS] = 600,         [FIGURE_LENT] = 1,
        [FIGURE_LENT_CPU_MS] = 40, [FIGURE_BORROWED_CPU_MS] = 20,
        [FIGURE_SAVED_MS] = 50};
    struct stats_totals totals = {0};
    totals_add(&totals, (struct time_window){1800000000, 3600}, span_of(stored, sizeof stored - 1));
    assert_memory_equal(totals.figures, figures, sizeof figures);
    assert_int_equal(totals.up_ms[TOTALS_PERIODS - 1], 500 * 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_loses_only_what_is_damaged_and_the_size_is_bounded),
        cmocka_unit_test(version_1_records_are_read),
        cmocka_unit_test(pcs_whose_clocks_disagree_merge),
        cmocka_unit_test(the_longest_duration_has_a_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
