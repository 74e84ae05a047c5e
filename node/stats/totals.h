/* What a stretch of history adds up to. It holds no dates, so those of PCs whose clocks disagree
 * can be merged. */
#pragma once

#include "base/wire.h"
#include "node/stats/history_record.h"

#define SUMMARY_PERIODS 24
#define SUMMARY_BUCKETS 240 /* eight for each doubling of a 32-bit duration */

enum figure {
    FIGURE_LOCAL, /* the first three are counts of tasks, in the order of `enum entry_kind` */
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
struct summary {
    uint64_t figures[FIGURE_COUNT];
    uint64_t durations[SUMMARY_BUCKETS];
    /* Core time, in equal parts of the stretch, oldest first. */
    uint64_t used_ms[SUMMARY_PERIODS], up_ms[SUMMARY_PERIODS];
};

/* The `seconds` that end with the second `now`. At least 1. */
struct stretch {
    uint32_t now, seconds;
};

/* Adds those of these stored entries that are sound and ended within the stretch. */
void summary_add(struct summary *summary, struct stretch stretch, struct span entries);
void summary_merge(struct summary *total, const struct summary *part);
void summary_write(const struct summary *summary, struct wire_out *out);
void summary_read(struct summary *summary, const wire_value *message);

uint64_t summary_tasks(const struct summary *summary);
/* Right to within 7%; 0 if there are no tasks. */
uint64_t summary_percentile_ms(const struct summary *summary, unsigned percent);
uint64_t summary_used_ms(const struct summary *summary);
uint64_t summary_idle_ms(const struct summary *summary);
uint64_t summary_idle_ms_in(const struct summary *summary, size_t period);
