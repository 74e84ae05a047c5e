#include "node/cli/stats.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/cli/commands.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/proto/control.h"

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

static void append_json_figures(struct buf *out, const struct stats *stats,
                                const struct stats_totals *summary)
{
    const uint64_t *figures = summary->figures;
    buf_printf(out, "\"tasks\": %" PRIu64, totals_tasks(summary));
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        buf_printf(out, ", \"%s\": %" PRIu64, figure_names[i], figures[i]);
    if (figures[FIGURE_LOOKUPS])
        buf_printf(out, ", \"hit_rate\": %.4f",
                   (double)figures[FIGURE_CACHE] / (double)figures[FIGURE_LOOKUPS]);
    else
        buf_printf(out, ", \"hit_rate\": null");
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        buf_printf(out, ", \"p%u_ms\": %" PRIu64, percentiles[i],
                   totals_percentile_ms(summary, percentiles[i]));
    buf_printf(out, ", \"used_ms\": %" PRIu64 ", \"idle_ms\": %" PRIu64 ", \"periods\": [",
               totals_used_ms(summary), totals_idle_ms(summary));
    for (size_t i = 0; i < TOTALS_PERIODS; i++)
        buf_printf(
            out, "%s{\"ago_ms\": %" PRIu64 ", \"used_ms\": %" PRIu64 ", \"idle_ms\": %" PRIu64 "}",
            i ? ", " : "", period_starts_ms_ago(stats, i), summary->used_ms[i],
            totals_idle_ms_in(summary, i));
    buf_printf(out, "]}");
}

void stats_format_json(const struct stats *stats, struct buf *out)
{
    const char *comma = "";
    buf_printf(out, "{\"since_seconds\": %u, \"total\": {", stats->seconds);
    append_json_figures(out, stats, &stats->total);
    buf_printf(out, ", \"pcs\": [");
    for (size_t i = 0; i < stats->replies->all.count; i++) {
        const struct stats_reply *reply = stats->replies->all.items[i];
        if (!reply_answer(reply))
            continue;
        buf_printf(out, "%s{\"name\": ", comma);
        text_append_json(out, reply->member.status.name);
        buf_printf(out, ", ");
        append_json_figures(out, stats, &stats->summaries[i]);
        comma = ", ";
    }
    buf_printf(out, "], \"missing\": ");
    json_finish(replies_missing_json(stats->replies), out);
    out->size--; /* its newline */
    buf_printf(out, "}\n");
}

#define LONGEST_SECONDS (3650 * DAY)

static int read_arguments(int argc, char **argv, uint32_t *seconds, bool *wants_json)
{
    struct err err;
    for (int i = 1; i < argc; i++) {
        const char *since = NULL;
        if (!strcmp(argv[i], "--json"))
            *wants_json = true;
        else if (text_starts_with(argv[i], "--since="))
            since = argv[i] + strlen("--since=");
        else if (strcmp(argv[i], "--since") != 0)
            return command_refuse_argument("stats", argv[i]);
        else if (!(since = argv[++i]))
            return cli_complain(EXIT_USAGE, "--since needs a value, such as 90m or 7d");
        if (since && units_parse_seconds(since, 1, LONGEST_SECONDS, seconds, &err))
            return cli_complain(EXIT_USAGE, "--since: %s", err.text);
    }
    return 0;
}

static void print(const struct stats_replies *replies, uint32_t seconds, bool as_json)
{
    struct stats stats = {.seconds = seconds, .replies = replies};
    struct buf text = {0};
    stats.summaries = mem_new((replies->all.count + 1) * sizeof *stats.summaries);
    for (size_t i = 0; i < replies->all.count; i++) {
        totals_read(&stats.summaries[i], reply_answer(replies->all.items[i]));
        totals_merge(&stats.total, &stats.summaries[i]);
    }
    (as_json ? stats_format_json : stats_format_table)(&stats, &text);
    fputs(buf_text(&text), stdout);
    buf_free(&text);
    free(stats.summaries);
}

int command_stats(int argc, char **argv)
{
    uint32_t seconds = DAY;
    bool wants_json = false;
    int status = read_arguments(argc, argv, &seconds, &wants_json);
    if (status)
        return status;
    struct buf request = {0};
    struct stats_replies replies;
    struct err err;
    struct wire_out out = control_begin(&request, CONTROL_STATS);
    wire_put_uint(&out, "seconds", seconds);
    status = replies_fetch(&replies, cli_connect(&err), buf_span(&request), &err);
    buf_free(&request);
    if (status)
        return cli_request_failed(&err);
    print(&replies, seconds, wants_json);
    replies_free(&replies);
    return EXIT_SUCCESS;
}
