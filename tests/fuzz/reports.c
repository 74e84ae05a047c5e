/* What nodes and wrappers report, as far as the terminal. */
#include "node/build/summary.h"
#include "node/cli/status_view.h"
#include "node/wrapper/task_log.h"
#include "tests/fuzz/fuzz.h"

static void seed_status(struct buf *out)
{
    struct member peer = {.address = fuzz_address,
                          .vitals = {"pc", "x86_64", 4, 3, 2, .queued = 1}};
    struct wire_out root = wire_begin(out);
    report_write(&(struct report){peer,
                                  {&peer, 1, 1},
                                  .joined = true,
                                  .policy = "shared",
                                  .advice = "advice",
                                  .door_seconds = 90},
                 &root);
}

static bool run_status(const wire_value *map, struct buf *again)
{
    struct report report;
    char *text = NULL;
    size_t size;
    report_read(&report, map);
    struct wire_out root = wire_begin(again);
    report_write(&report, &root);
    FILE *out = open_memstream(&text, &size);
    status_print_summary(out, &report, "is up");
    status_print_table(out, &report);
    status_print_json(out, &report);
    fclose(out);
    assert(strlen(text) == size && !strpbrk(text, "\033\r\a\b"));
    report_suggested_jobs(&report, 4);
    free(text);
    report_free(&report);
    return true;
}

static void seed_lines(struct buf *out)
{
    record_format_report(&(struct record){WHERE_REMOTE, "pc", .is_recipe = true}, out);
    record_format_report(&(struct record){WHERE_LOCAL, .reason = "it is trivial"}, out);
    record_format_report(&(struct record){.where = WHERE_CACHE}, out);
    buf_printf(out, "withheld\tAPI_TOKEN\n");
}

static bool run_lines(struct span input, struct buf *again)
{
    struct tally whole = {0}, halves = {0};
    struct buf text = {0};
    size_t half = input.size / 2;
    tally_feed(&whole, input);
    tally_feed(&halves, span_of(input.data, half));
    tally_feed(&halves, span_of(input.data + half, input.size - half));
    size_t total = tally_total(&whole);
    assert(total == tally_total(&halves));
    tally_describe(&whole, 1500, &text);
    fuzz_check_printable(buf_text(&text));
    tally_summarize(&whole, 1500, &text);
    assert(!strchr(buf_text(&text), '\033'));
    buf_free(&text);
    tally_free(&whole);
    tally_free(&halves);
    return total;
}

const struct parser fuzz_reports[] = {
    {"status", .run_map = run_status, .seed = seed_status},
    {"lines", run_lines, .seed = seed_lines},
    {0},
};
