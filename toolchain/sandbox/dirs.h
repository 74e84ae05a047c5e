/* The origin's directories, of which the sandbox holds only what was used. A call that returns -1
 * has ended the run. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Before the directory is moved or removed: puts all that it holds in place as the task's own. */
int dirs_take(struct sandbox *sandbox, struct input_entry *dir);
/* Whether it holds any of the origin's names that the task has not touched: 1, with one in `held`;
 * 0; or -1. */
int dirs_hold_clean(struct sandbox *sandbox, struct input_entry *dir, struct input_entry **held);
/* Before its mode or time is set. NULL if it has ended the run. */
struct dirty_dir *dirs_mark_dirty(struct sandbox *sandbox, struct input_entry *dir);
bool dirs_is_dirty(const struct sandbox *sandbox, const struct input_entry *dir);
bool dirs_has_set_time(const struct sandbox *sandbox, const struct input_entry *dir);
/* Turns the status of the sandbox's directory into what it would be on the origin. */
void dirs_correct_status(struct sandbox *sandbox, struct input_entry *dir, struct stat *status);
/* At the end: notes everything inside the directories that the task made or took. */
int dirs_note_contents(struct sandbox *sandbox);
