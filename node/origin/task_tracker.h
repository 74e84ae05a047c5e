/* Follows a wrapper's command from its request to its end, and then emits its task_event. It has
 * the only watch on the process.
 *
 * A wrapper that outlives its command sends the event that it logs, so MESH_LOG agrees with the
 * rest. One that becomes the command is timed until its process ends. */
#pragma once

#include "node/origin/state.h"

struct task_tracker *task_tracker_open(struct origin *origin, pid_t pid);
/* End every request first. Commands that still run are reported as they stand. */
void task_tracker_close_all(struct origin *origin);

/* Until one of these is called, the task counts as cancelled. `core` may be NULL; it is given back
 * when the command ends. */
void task_tracker_run_locally(const struct request *request, struct local_task *core);
void task_tracker_deliver(const struct request *request, const struct candidate_result *candidate);

void task_tracker_on_message(struct task_tracker *tracker, const wire_value *message);
/* The request has ended. The tracker takes its log and its wrapper, unless that has hung up. */
void task_tracker_release(const struct request *request);
