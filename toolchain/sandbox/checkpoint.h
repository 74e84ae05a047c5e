/* A generic task's observations are checked while it runs, and once checked are done with: unless
 * its result must hold throughout, it is enough that each held when it was made. A call that
 * returns -1 has ended the run. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Sends the observations since the last one. The origin passes `stream`, a message of stream.h or
 * nothing, to the wrapper if they hold, and else ends the run. */
int checkpoint_send(struct sandbox *sandbox, struct span stream);
/* Sends one if it is time, and ends the run if the task must run locally. */
int checkpoint_tick(struct sandbox *sandbox);
/* Adds to the observations that the paths which the task changes are as it found them. */
void checkpoint_finish(struct sandbox *sandbox);

/* Whether an observation of this entry must be made on the origin, rather than from what is
 * known. */
bool checkpoint_must_confirm(const struct sandbox *sandbox, const struct input_entry *entry,
                             bool is_changing);
/* Asks for the entry again. */
int checkpoint_confirm(struct sandbox *sandbox, struct input_entry *entry, enum fact_want want);
/* The task is about to change the entry, and its result depends on what is there now. */
void checkpoint_require(struct sandbox *sandbox, const struct input_entry *entry);
/* Python's bytecode, which any task may write and none needs. */
bool checkpoint_is_bytecode(const char *path);
