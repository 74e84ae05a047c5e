/* The origin's own cores and memory. Commands run there plainly, in the wrapper's process. */
#pragma once

#include "node/origin/state.h"

/* Call it before the wrapper's request is opened: its memory limit may not be the node's. */
void local_exec_note_wrapper(struct origin *origin, pid_t pid);
/* Starts waiting commands while there are cores and memory for them. One can always run. */
void local_exec_fill(struct origin *origin);
/* Its command has ended. Accepts NULL. */
void local_exec_release(struct local_task *task);
/* The command that `pid` descends from is waiting for it, and gives up its core. */
void local_exec_free_core_above(struct origin *origin, pid_t pid);
/* Frees the cores of commands that are not using them, and the cache locks of stalled requests. */
void local_exec_tick(struct origin *origin);
/* The memory that this PC could give one more compile now, to compare with estimates_most_mb.
 * It allows for what the commands that local_exec_fill started have yet to take. */
uint32_t local_exec_spare_mb(struct origin *origin);
/* Why a link that may run remotely is better run here; NULL for any other plan. */
const char *local_exec_reason_to_link(struct origin *origin, const struct plan *plan);
