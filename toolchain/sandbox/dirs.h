/* The origin's folders, of which the sandbox holds only what was used. A call that returns -1 has
 * ended the run. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Before the folder is moved or removed: puts all that it holds in place as the task's own. */
int folders_take(struct sandbox *sandbox, struct entry *folder);
/* Whether it holds any of the origin's names that the task has not touched: 1, with one in `held`;
 * 0; or -1. */
int folders_hold_untouched(struct sandbox *sandbox, struct entry *folder, struct entry **held);
/* Before its mode or time is set. NULL if it has ended the run. */
struct retouch *folders_retouch(struct sandbox *sandbox, struct entry *folder);
bool folders_is_retouched(const struct sandbox *sandbox, const struct entry *folder);
bool folders_has_set_time(const struct sandbox *sandbox, const struct entry *folder);
/* Turns the status of the sandbox's folder into what it would be at home. */
void folders_correct_status(struct sandbox *sandbox, struct entry *folder, struct stat *status);
/* At the end: notes everything inside the folders that the task made or took. */
int folders_note_contents(struct sandbox *sandbox);
