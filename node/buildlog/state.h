/* The state that the logbook's writers share. */
#pragma once

#include "node/buildlog/input_history.h"
#include "node/buildlog/writer.h"

struct task_attempt {
    uint64_t lease; /* 0 at home */
    char node[LIMIT_NAME];
    uint64_t start, end; /* `end` is 0 while it runs */
    uint64_t fetch_us, wall_us, cpu_ms;
    enum attempt_result ending;
};

/* A task in flight. It owns its strings, which but for `path` may be NULL. */
struct buildlog_task {
    LIST_ENTRY(buildlog_task) link; /* while `watch` is set */
    struct exit_watch *watch;
    struct buildlog *buildlog;
    uint64_t build, start;
    uint64_t held_at;  /* when a result that was made ahead was ready; else 0 */
    uint64_t asked_at; /* when the build asked for a task that was started ahead; else 0 */
    enum site site;
    enum miss_reason miss;
    enum reason_code reason_code;
    bool could_run_remotely, is_stored;
    char *path, *node, *reason, *detail, *uncached;
    VEC(struct task_attempt) attempts;
};

struct buildlog {
    struct origin *origin;
    char *dir;
    struct input_history *history;
    int fd; /* -1 before the first build, and once the record is full */
    size_t size;
    struct buf message, frame;

    uint64_t build; /* counts them */
    uint64_t began_at, active_at, sampled_at;
    size_t in_flight;
    char *mark;             /* the report file of this `mesh build`, or NULL */
    struct strings earlier; /* those of the last few, which may still be running */
    LIST_HEAD(, buildlog_task) watched;
};

/* The number of the build that a command belongs to, which may begin with it; or 0 for none. */
uint64_t buildlog_join(struct buildlog *buildlog, const struct task *task, bool may_begin);
/* Writes the entry out, and frees it. */
void buildlog_file(struct buildlog_task *entry);
void buildlog_discard(struct buildlog_task *entry);
/* Sets one of an entry's strings. */
void buildlog_set_text(char **field, const char *text);
