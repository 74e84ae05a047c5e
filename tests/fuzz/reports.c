/* What nodes and wrappers report, as far as the terminal. */
#include "node/build/summary.h"
#include "node/cli/status.h"
#include "node/wrapper/task_log.h"
#include "tests/fuzz/fuzz.h"

static void seed_status(struct buf *out)
{
    struct member peer = {.address = fuzz_address,
                          .status = {"pc", "x86_64", 4, 3, 2, .queued = 1}};
    struct wire_out root = wire_begin(out);
    status_write(&(struct status_report){peer,
                                         {&peer, 1, 1},
                                         .joined = true,
                                         .policy = "shared",
                                         .advice = "advice",
                                         .door_seconds = 90},
                 &root);
}

static bool run_status(const wire_value *map, struct buf *again)
{
    struct status_report report;
    char *text = NULL;
    size_t size;
    status_read(&report, map);
    struct wire_out root = wire_begin(again);
    status_write(&report, &root);
    FILE *out = open_memstream(&text, &size);
    status_print_summary(out, &report, "is up");
    status_print_table(out, &report);
    status_print_json(out, &report);
    fclose(out);
    assert(strlen(text) == size && !strpbrk(text, "\033\r\a\b"));
    status_suggested_jobs(&report, 4);
    free(text);
    status_free(&report);
    return true;
}

static void seed_lines(struct buf *out)
{
    static const struct task_event events[] = {{WHERE_REMOTE, "pc", .is_recipe = true},
                                               {WHERE_LOCAL, .reason = "it is trivial"},
                                               {.where = WHERE_CACHE}};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        task_log_format_report(&events[i], strings_borrow((char *[]){"API_TOKEN", NULL}), out);
}

static bool run_lines(struct span input, struct buf *again)
{
    struct build_summary whole = {0}, halves = {0};
    struct buf text = {0};
    size_t half = input.size / 2;
    build_summary_feed(&whole, input);
    build_summary_feed(&halves, span_of(input.data, half));
    build_summary_feed(&halves, span_of(input.data + half, input.size - half));
    size_t total = build_summary_total(&whole);
    assert(total == build_summary_total(&halves));
    build_summary_describe(&whole, 1500, &text);
    fuzz_check_printable(buf_text(&text));
    build_summary_format(&whole, 1500, &text);
    assert(!strchr(buf_text(&text), '\033'));
    buf_free(&text);
    build_summary_free(&whole);
    build_summary_free(&halves);
    return total;
}

const struct parser fuzz_reports[] = {
    {"status", .run_map = run_status, .seed = seed_status},
    {"lines", run_lines, .seed = seed_lines},
    {0},
};
