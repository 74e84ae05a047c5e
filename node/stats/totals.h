/* What a window of history adds up to. It holds no dates, so those of PCs whose clocks disagree
 * can be merged. */
#pragma once

#include "base/wire.h"
#include "node/stats/history_record.h"

#define TOTALS_PERIODS 24
#define TOTALS_BUCKETS 240 /* eight for each doubling of a 32-bit duration */

enum stats_figure {
    FIGURE_LOCAL, /* the first three are counts of tasks, in the order of `enum history_kind` */
    FIGURE_REMOTE,
    FIGURE_CACHE,
    FIGURE_LOOKUPS,
    FIGURE_MS,
    FIGURE_LENT,
    FIGURE_LENT_CPU_MS,
    FIGURE_BORROWED_CPU_MS,
    FIGURE_SAVED_MS,
    FIGURE_COUNT,
};

/* In messages and in JSON. */
extern const char *const figure_names[FIGURE_COUNT];

/* Zero it to start. */
struct stats_totals {
    uint64_t figures[FIGURE_COUNT];
    uint64_t durations[TOTALS_BUCKETS];
    /* Core time, in equal parts of the window, oldest first. */
    uint64_t used_ms[TOTALS_PERIODS], up_ms[TOTALS_PERIODS];
};

/* The `seconds` that end with the second `now`. At least 1. */
struct time_window {
    uint32_t now, seconds;
};

/* Adds those of these stored entries that are sound and ended within the window. */
void totals_add(struct stats_totals *totals, struct time_window window, struct span records);
void totals_merge(struct stats_totals *total, const struct stats_totals *part);
void totals_write(const struct stats_totals *totals, struct wire_out *out);
void totals_read(struct stats_totals *totals, const wire_value *message);

uint64_t totals_tasks(const struct stats_totals *totals);
/* Right to within 7%; 0 if there are no tasks. */
uint64_t totals_percentile_ms(const struct stats_totals *totals, unsigned percent);
uint64_t totals_used_ms(const struct stats_totals *totals);
uint64_t totals_idle_ms(const struct stats_totals *totals);
uint64_t totals_idle_ms_in(const struct stats_totals *totals, size_t period);
