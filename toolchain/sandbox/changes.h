/* What a task changed: the paths that it touched, and what was there before. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* The task is about to change whatever is in place at the entry. */
int changes_note(struct sandbox *sandbox, struct entry *entry, bool only_appends);
struct touch *changes_find(const struct sandbox *sandbox, const struct entry *entry);
bool changes_is_unchanged_stub(const struct sandbox *sandbox, const struct touch *touch);
/* Whether the touched path has the file that it had, with the same content. */
bool changes_keep_content(const struct sandbox *sandbox, const struct touch *touch,
                          const struct stat *now);
/* Ends the run if the sandbox's disk is full, since a write may have failed for that alone. */
int changes_check_room(struct sandbox *sandbox);
/* Removes all that the task touched, for the next one. */
void changes_undo(struct sandbox *sandbox);
