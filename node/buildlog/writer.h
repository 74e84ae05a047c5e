/* Writes the log of the last build. The origin reports what happens to each task, and the task is
 * written out when it has finished, so memory holds only those in flight. Nothing here fails: what
 * cannot be recorded is left out, and every function accepts a NULL task. */
#pragma once

#include "node/buildlog/miss_reason.h"

struct buildlog;
struct buildlog_task;

struct buildlog_options {
    const char *node; /* borrowed */
    uint32_t cpus;
    /* The cores that could take a task now, on all PCs. */
    uint32_t (*count_cores)(void *context);
    void *context;
};

struct buildlog *buildlog_open(const char *local_dir, const struct buildlog_options *options);
/* Finish or discard every task first. */
void buildlog_close(struct buildlog *log);

/* `command` has the wrapper's whole environment. NULL if it belongs to no build that is logged. */
struct buildlog_task *buildlog_begin(struct buildlog *log, const struct task *command,
                                     const struct plan *plan, bool cache_is_off);
/* Both free the task. One that is discarded was no task of the build. */
void buildlog_finish(struct buildlog_task *task, const struct task_event *event);
void buildlog_discard(struct buildlog_task *task);

void buildlog_lease_started(struct buildlog_task *task, uint64_t lease, const char *node);
/* Of `attempt`, only the `fate` and the lender's figures count. */
void buildlog_lease_ended(struct buildlog_task *task, uint64_t lease,
                          struct buildlog_attempt attempt);
void buildlog_local_run_started(struct buildlog_task *task);
/* A peer's or the cache's result is ready, though the build may ask for it only later. */
void buildlog_result_ready(struct buildlog_task *task, enum where where);
/* The build asks for a task that was started ahead. */
void buildlog_asked_for(struct buildlog_task *task);

/* The task is to run: works out why the cache did not have it. */
void buildlog_cache_missed(struct buildlog_task *task, const struct cache_query *query);
void buildlog_cache_passed_over(struct buildlog_task *task, const char *why);
void buildlog_not_stored(struct buildlog_task *task, const char *why);
/* Its result was made from `observed`, and is in the cache if that is in use. */
void buildlog_stored(struct buildlog *log, struct buildlog_task *task,
                     const struct cache_query *query, const struct observations *observed,
                     const struct hash *inputs_digest);
