#include "node/cli/stats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/cli/commands.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/proto/control.h"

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
