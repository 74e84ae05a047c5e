/* Follows a command from the wrapper's request to its end, and enters it in the history.
 *
 * A wrapper that outlives its command sends the figures that it logs, so the history and MESH_LOG
 * agree. One that becomes the command is timed until its process ends. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "node/stats/history.h"
#include "node/io/channel.h"

struct stint;

struct stints {
    uv_loop_t *loop;
    struct history *history;
    TAILQ_HEAD(, stint) all;
};

void stints_start(struct stints *stints, uv_loop_t *loop, struct history *history);
/* Release every stint first. Commands that still run are entered as they stand. */
void stints_finish(struct stints *stints);
/* Adds to an array a lane for each command that runs at home. */
void stints_write_lanes(const struct stints *stints, bool with_files, struct wire_out *lanes);

struct stint *stint_open(struct stints *stints, pid_t pid);
/* The CPU time that the task took on a peer, or would have taken but for the cache. */
void stint_credit(struct stint *stint, uint32_t cpu_ms);
/* The wrapper has been answered; until then the command does not count. `file` is for its own
 * user's `mesh top`, and is not stored. */
void stint_answer(struct stint *stint, enum entry_kind kind, bool was_looked_up, const char *file);
void stint_hear(struct stint *stint, const wire_value *message);
/* The caller is done with the stint and with `wrapper`, which is NULL if it has hung up. */
void stint_release(struct stint *stint, struct channel *wrapper);
