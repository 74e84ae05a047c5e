/* mesh stats: the nodes' totals, as tables and a chart or as JSON. */
#pragma once

#include "node/stats/replies.h"
#include "node/stats/totals.h"

struct stats {
    uint32_t seconds;
    const struct stats_replies *replies;
    struct stats_totals *summaries; /* one for each reply */
    struct stats_totals total;
};

void stats_format_table(const struct stats *stats, struct buf *out);
void stats_format_json(const struct stats *stats, struct buf *out);
