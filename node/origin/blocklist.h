/* Peers that were caught giving a wrong result. They get no tasks, and their results are void. */
#pragma once

#include "node/origin/state.h"

/* `member` is the one that was lent the task, or NULL if the result came from a cache. */
void blocklist_add(struct origin *origin, const struct node_id *signer, const struct member *member,
                   const char *task_name);
/* Whether to keep tasks from this member. One that has restarted under the name and address of a
 * blocked one is blocked in turn. */
bool blocklist_review(struct origin *origin, const struct member *member);
