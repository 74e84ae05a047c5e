/* A node's record of what it has done. docs/protocol.md has the format. Nothing here fails: what
 * cannot be written is lost. */
#pragma once

#include "node/stats/totals.h"

#define HISTORY_FILE "history-v1"
#define HISTORY_OLDER_FILE HISTORY_FILE ".old"

struct history;

/* Since the node started. */
struct hit_count {
    uint64_t hits, lookups;
};

/* With no `directory` it keeps nothing, and hands its tasks to this PC's system service: a guest's
 * node cannot be asked by others, and does not stay up. */
struct history *history_open(const char *dir, uint32_t cores);
void history_close(struct history *history);

/* Sets `ended`. The entry is written with others, by the next history_tick at the latest. */
void history_add(struct history *history, struct history_record record);
/* One that was cancelled is left out. */
void history_add_task(struct history *history, const struct task_event *event);
/* Adds the tasks in a guest's CONTROL_HISTORY. */
void history_adopt(struct history *history, struct span records);
void history_tick(struct history *history);

/* False if the system service has them instead. */
bool history_keeps_tasks(const struct history *history);
void history_totals(struct history *history, uint32_t seconds, struct stats_totals *out);
struct hit_count history_hits(const struct history *history);
