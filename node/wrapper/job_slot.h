/* Job slots on this PC's cores, for commands that the node does not queue: the recipes of a build
 * whose -j suits the whole mesh, and wrapped commands that have no node. One user's processes share
 * them. Where they cannot be kept, nobody waits. */
#pragma once

#include <stdbool.h>

/* Gives this process a slot, which lasts through exec until the process ends. A command that the
 * node gave a core does not wait, but still counts, in case the node goes. */
void job_slot_acquire(bool waits);
/* Waits for one, which the wrappers below this process may then borrow. */
void job_slot_acquire_for_recipe(void);
/* Waits for one of a second set, so that a driver can send its compile to the mesh while every core
 * here is taken. Returns the path of its file, or NULL. */
const char *job_slot_acquire_for_driver(void);
/* Whether a process above this one still has such a slot. */
bool job_slot_is_in_driver(void);

/* Frees the slot of the recipe that this process belongs to, since it is about to wait. */
void job_slot_borrow(void);
/* Whether a recipe goes on after this process, and so needs job_slot_give_back. */
bool job_slot_is_owed(void);
/* Gives that recipe this process's slot, waiting for one if necessary. */
void job_slot_give_back(void);

/* rustc starts a thread for each token that it gets from cargo's job server, which may suit the
 * whole mesh. The first makes one that suits this PC, for as long as this process lasts. The second
 * puts that in the place of cargo's, for the command that this process is about to run. */
void job_slot_start_server(void);
void job_slot_use_server(void);
