#include "node/cli/stats.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/cli/commands.h"

#define LONGEST_SECONDS (3650 * DAY)
#define CHART_ROWS 12
#define CHART_WIDTH 40
#define PERIODS_PER_ROW (TOTALS_PERIODS / CHART_ROWS)

static const unsigned percentiles[] = {50, 90, 99};

/* At most five characters, up to 27 years. */
static void append_time(struct buf *out, int width, uint64_t ms)
{
    static const struct {
        double ms, below;
        char unit;
    } units[] = {{1e3, 99.5, 's'}, {6e4, 99.5, 'm'}, {36e5, 9999.5, 'h'}, {864e5, 0, 'd'}};
    char text[32];
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && (double)ms / units[i].ms >= units[i].below)
        i++;
    double value = (double)ms / units[i].ms;
    if (ms < 1000)
        text_format(text, sizeof text, ms ? "%" PRIu64 "ms" : "%" PRIu64, ms);
    else
        text_format(text, sizeof text, "%.*f%c", value < 9.95, value, units[i].unit);
    buf_printf(out, " %*s", width, text);
}

static void append_task_row(struct buf *out, const struct stats_totals *summary)
{
    const uint64_t *figures = summary->figures;
    buf_printf(out, " %8" PRIu64, totals_tasks(summary));
    for (size_t i = FIGURE_LOCAL; i <= FIGURE_CACHE; i++)
        buf_printf(out, " %8" PRIu64, figures[i]);
    if (figures[FIGURE_LOOKUPS])
        buf_printf(out, " %4" PRIu64 "%%", 100 * figures[FIGURE_CACHE] / figures[FIGURE_LOOKUPS]);
    else
        buf_printf(out, " %5s", "-");
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        append_time(out, 6, totals_percentile_ms(summary, percentiles[i]));
}

static void append_time_row(struct buf *out, const struct stats_totals *summary)
{
    buf_printf(out, " %10" PRIu64, summary->figures[FIGURE_LENT]);
    append_time(out, 9, summary->figures[FIGURE_LENT_CPU_MS]);
    append_time(out, 13, summary->figures[FIGURE_BORROWED_CPU_MS]);
    append_time(out, 7, summary->figures[FIGURE_SAVED_MS]);
    append_time(out, 7, totals_used_ms(summary));
    append_time(out, 7, totals_idle_ms(summary));
}

static void append_table(struct buf *out, const struct stats *stats, const char *heading,
                         void (*append_row)(struct buf *, const struct stats_totals *))
{
    int width = (int)strlen("total");
    for (size_t i = 0; i < stats->replies->all.count; i++)
        width = MAX_OF(width, (int)strlen(stats->replies->all.items[i]->member.status.name));
    buf_printf(out, "\n%-*s%s\n", width, "PC", heading);
    for (size_t i = 0; i < stats->replies->all.count; i++) {
        const struct stats_reply *reply = stats->replies->all.items[i];
        if (!reply_answer(reply))
            continue;
        buf_printf(out, "%-*s", width, reply->member.status.name);
        append_row(out, &stats->summaries[i]);
        buf_printf(out, "\n");
    }
    buf_printf(out, "%-*s", width, "total");
    append_row(out, &stats->total);
    buf_printf(out, "\n");
}

static uint64_t period_starts_ms_ago(const struct stats *stats, size_t period)
{
    return (uint64_t)stats->seconds * 1000 * (TOTALS_PERIODS - period) / TOTALS_PERIODS;
}

/* It starts when the first node was up. */
static void append_chart(struct buf *out, const struct stats *stats)
{
    uint64_t used[CHART_ROWS] = {0}, idle[CHART_ROWS] = {0}, most = 1;
    for (size_t i = 0; i < TOTALS_PERIODS; i++) {
        size_t row = i / PERIODS_PER_ROW;
        used[row] += stats->total.used_ms[i];
        idle[row] += totals_idle_ms_in(&stats->total, i);
        most = MAX_OF(most, used[row] + idle[row]);
    }
    buf_printf(out, "\n      FROM    USED    IDLE  core time: # used, . idle\n");
    bool has_begun = false;
    for (size_t row = 0; row < CHART_ROWS; row++) {
        has_begun = has_begun || used[row] || idle[row];
        if (!has_begun)
            continue;
        append_time(out, 5, period_starts_ms_ago(stats, row * PERIODS_PER_ROW));
        buf_printf(out, " ago");
        append_time(out, 7, used[row]);
        append_time(out, 7, idle[row]);
        for (uint64_t i = 0; i * most < (used[row] + idle[row]) * CHART_WIDTH; i++)
            buf_printf(out, "%s%c", i ? "" : "  ", i * most < used[row] * CHART_WIDTH ? '#' : '.');
        buf_printf(out, "\n");
    }
}

void stats_format_table(const struct stats *stats, struct buf *out)
{
    char span[UNITS_TEXT_SIZE];
    buf_printf(out, "The last %s.\n", units_show_seconds(stats->seconds, span));
    append_table(out, stats, "    TASKS    LOCAL   REMOTE    CACHE  HITS MEDIAN    90%    99%",
                 append_task_row);
    append_table(out, stats, " FOR OTHERS  CPU LENT  CPU BORROWED   SAVED    USED    IDLE",
                 append_time_row);
    append_chart(out, stats);
    const char *gap = "\n";
    for (size_t i = 0; i < stats->replies->all.count; i++) {
        const struct stats_reply *reply = stats->replies->all.items[i];
        if (reply_answer(reply))
            continue;
        buf_printf(out, "%sMissing: %s (%s)\n", gap, reply->member.status.name, reply->reason);
        gap = "";
    }
}

static void put_figures(json_t *json, const struct stats *stats, const struct stats_totals *summary)
{
    const uint64_t *figures = summary->figures;
    char text[32];
    json_put_uint(json, "tasks", totals_tasks(summary));
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        json_put_uint(json, figure_names[i], figures[i]);
    /* Four decimals, which is one more than json_put_real keeps. */
    text_format(text, sizeof text, "%.4f",
                (double)figures[FIGURE_CACHE] / (double)MAX_OF(figures[FIGURE_LOOKUPS], 1));
    json_put(json, "hit_rate",
             figures[FIGURE_LOOKUPS] ? json_real(strtod(text, NULL)) : json_null());
    for (size_t i = 0; i < COUNT_OF(percentiles); i++) {
        text_format(text, sizeof text, "p%u_ms", percentiles[i]);
        json_put_uint(json, text, totals_percentile_ms(summary, percentiles[i]));
    }
    json_put_uint(json, "used_ms", totals_used_ms(summary));
    json_put_uint(json, "idle_ms", totals_idle_ms(summary));
    json_t *periods = json_put(json, "periods", json_array());
    for (size_t i = 0; i < TOTALS_PERIODS; i++) {
        json_t *period = json_put(periods, NULL, json_object());
        json_put_uint(period, "ago_ms", period_starts_ms_ago(stats, i));
        json_put_uint(period, "used_ms", summary->used_ms[i]);
        json_put_uint(period, "idle_ms", totals_idle_ms_in(summary, i));
    }
}

void stats_format_json(const struct stats *stats, struct buf *out)
{
    json_t *json = json_object();
    json_put_uint(json, "since_seconds", stats->seconds);
    put_figures(json_put(json, "total", json_object()), stats, &stats->total);
    json_t *pcs = json_put(json, "pcs", json_array());
    for (size_t i = 0; i < stats->replies->all.count; i++) {
        const struct stats_reply *reply = stats->replies->all.items[i];
        if (!reply_answer(reply))
            continue;
        json_t *pc = json_put(pcs, NULL, json_object());
        json_put_text(pc, "name", reply->member.status.name);
        put_figures(pc, stats, &stats->summaries[i]);
    }
    json_put(json, "missing", replies_missing_json(stats->replies));
    json_finish(json, out);
}

int command_stats(int argc, char **argv)
{
    struct stats_replies replies;
    struct stats stats = {.seconds = DAY, .replies = &replies};
    bool wants_json = false;
    const struct flag flags[] = {{"json", .is_given = &wants_json},
                                 {"since", NULL, "DURATION", .parse = units_parse_seconds, 1,
                                  LONGEST_SECONDS, &stats.seconds},
                                 {0}};
    if (cli_parse(argc, argv, flags, 0) < 0)
        return EXIT_USAGE;
    struct buf request = {0}, text = {0};
    struct err err;
    CONTROL_BEGIN(&request, control_stats, .seconds = stats.seconds);
    int status = replies_fetch(&replies, cli_connect(&err), buf_span(&request), &err);
    buf_free(&request);
    if (status)
        return cli_request_failed(&err);

    stats.summaries = mem_new(replies.all.count * sizeof *stats.summaries);
    for (size_t i = 0; i < replies.all.count; i++) {
        totals_read(&stats.summaries[i], reply_answer(replies.all.items[i]));
        totals_merge(&stats.total, &stats.summaries[i]);
    }
    (wants_json ? stats_format_json : stats_format_table)(&stats, &text);
    cli_print(&text);
    free(stats.summaries);
    replies_free(&replies);
    return EXIT_SUCCESS;
}
