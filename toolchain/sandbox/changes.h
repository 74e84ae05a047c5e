/* What a task changed: the paths that it touched, compared with what was there before. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* The task is about to change whatever is in place at the entry. */
int changes_note(struct sandbox *sandbox, struct entry *entry, bool only_appends);
const struct touch *changes_find(const struct sandbox *sandbox, const struct entry *entry);
bool changes_is_unchanged_stub(const struct sandbox *sandbox, const struct touch *touch);
/* Once the task's processes are gone: appends a message for outcome_read, or ends the run. */
int changes_collect(struct sandbox *sandbox, uint32_t exit_status, struct buf *outcome);
/* Removes all that the task touched, for the next one. */
void changes_undo(struct sandbox *sandbox);
