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
        history_add(history,
                    (struct history_record){.kind = HISTORY_REMOTE, .ms = 10, .amount = 7});
    history_close(history);
}

static uint64_t count_tasks(const char *dir)
{
    struct stats_totals summary;
    struct history *history = history_open(dir, 2);
    history_totals(history, 3600, &summary);
    history_close(history);
    assert_int_equal(summary.figures[FIGURE_MS], 10 * totals_tasks(&summary));
    return totals_tasks(&summary);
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
    struct buf entries = {0}, message = {0};
    struct stats_totals own = {0}, received;
    struct wire_doc doc;
    history_record_append(&entries,
                          &(struct history_record){HISTORY_LOCAL, false, now - 86400, 5, 5});
    history_record_append(&entries, &(struct history_record){HISTORY_UP, false, now, 7200000, 4});
    history_record_append(&entries,
                          &(struct history_record){HISTORY_LENT, false, now - 3000, 1800000, 900});
    for (uint32_t i = 0; i < 500; i++)
        history_record_append(
            &entries, &(struct history_record){HISTORY_CACHE, true, now - i, first_ms + i, 1});
    totals_add(&own, (struct time_window){now, 86400}, buf_span(&entries));
    struct wire_out out = wire_begin(&message);
    totals_write(&own, &out);
    assert_int_equal(wire_parse(&doc, buf_span(&message), NULL), 0);
    totals_read(&received, &doc.root);
    totals_merge(total, &received);
    wire_doc_free(&doc);
    buf_free(&message);
    buf_free(&entries);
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
    struct buf entries = {0};
    struct stats_totals summary = {0};
    history_record_append(&entries, &(struct history_record){HISTORY_LOCAL, false, UINT32_MAX,
                                                             UINT32_MAX, UINT32_MAX});
    totals_add(&summary, (struct time_window){1800000000, 1}, buf_span(&entries));
    assert_int_equal(summary.durations[TOTALS_BUCKETS - 1], 1);
    assert_in_range(totals_used_ms(&summary), 950, 1000);
    buf_free(&entries);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damage_loses_only_what_is_damaged_and_the_size_is_bounded),
        cmocka_unit_test(pcs_whose_clocks_disagree_merge),
        cmocka_unit_test(the_longest_duration_has_a_bucket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
