/* Turns on this PC's cores, for commands that the node does not queue: the recipes of a build that
 * has the room's jobs, and wrapped commands that have no node. One user's processes share them.
 * Where they cannot be kept, nobody waits. */
#pragma once

#include <stdbool.h>

/* Each gives this process a turn, which lasts through exec until the process ends. */
void job_slot_acquire(void);
/* For a command that the node gave a core: it counts, in case the node goes, but does not wait. */
void job_slot_take(void);
/* As job_slot_acquire, and the wrappers below this process may then borrow the turn. */
void job_slot_acquire_for_recipe(void);

/* Frees the turn of the recipe that this process belongs to, since it is about to wait. */
void job_slot_borrow(void);
/* Whether a recipe goes on after this process, and so needs job_slot_give_back. */
bool job_slot_is_owed(void);
/* Gives that recipe this process's turn, waiting for one if necessary. */
void job_slot_give_back(void);
