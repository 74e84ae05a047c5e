/* Follows a command from the wrapper's request to its end, and enters it in the history.
 *
 * A wrapper that outlives its command sends the figures that it logs, so the history and MESH_LOG
 * agree. One that becomes the command is timed until its process ends. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "node/io/channel.h"
#include "node/stats/history.h"

struct task_timer;

struct task_timers {
    uv_loop_t *loop;
    struct history *history;
    TAILQ_HEAD(, task_timer) all;
};

void task_timers_start(struct task_timers *timers, uv_loop_t *loop, struct history *history);
/* Release every stint first. Commands that still run are entered as they stand. */
void task_timers_finish(struct task_timers *timers);
/* Adds to an array a lane for each command that runs at home. */
void task_timers_write_lanes(const struct task_timers *timers, bool with_files,
                             struct wire_out *lanes);

struct task_timer *task_timer_open(struct task_timers *timers, pid_t pid);
/* The CPU time that the task took on a peer, or would have taken but for the cache. */
void task_timer_credit(struct task_timer *task_timer, uint32_t cpu_ms);
/* The wrapper has been answered; until then the command does not count. `file` is for its own
 * user's `mesh top`, and is not stored. */
void task_timer_answer(struct task_timer *task_timer, enum history_kind kind, bool was_looked_up,
                       const char *file);
void task_timer_hear(struct task_timer *task_timer, const wire_value *message);
/* The caller is done with the stint and with `wrapper`, which is NULL if it has hung up. */
void task_timer_release(struct task_timer *task_timer, struct channel *wrapper);
