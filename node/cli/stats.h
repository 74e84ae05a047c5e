/* mesh stats. */
#pragma once

#include "node/stats/totals.h"
#include "node/stats/replies.h"

struct stats {
    uint32_t seconds;
    const struct replies *replies;
    struct summary *summaries; /* one for each reply */
    struct summary total;
};

int stats_main(int argc, char **argv);
void stats_format_table(const struct stats *stats, struct buf *out);
void stats_format_json(const struct stats *stats, struct buf *out);
