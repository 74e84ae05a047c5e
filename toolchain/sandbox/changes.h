/* What a task changed: the paths that it touched, and what was there before. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Whether the sandbox, not the origin, says what is there. */
bool changes_is_dirty(const struct sandbox *sandbox, const struct input_entry *entry);
/* The nearest entry, from this one up, that is still the origin's. */
const struct input_entry *changes_nearest_clean(const struct sandbox *sandbox,
                                                const struct input_entry *entry);
/* The task is about to change whatever is in place at the entry. */
int changes_note(struct sandbox *sandbox, struct input_entry *entry, bool only_appends);
struct dirty_file *changes_find(const struct sandbox *sandbox, const struct input_entry *entry);
bool changes_is_unchanged_stub(const struct sandbox *sandbox, const struct dirty_file *dirty);
/* The dirty_file that found this file, wherever that is now. NULL if the task made it. */
const struct dirty_file *changes_find_source(const struct sandbox *sandbox,
                                             const struct stat *status);
/* Whether the file at `now_at` is the one that `dirty` found, with the same content. */
bool changes_keep_content(const struct sandbox *sandbox, const struct dirty_file *dirty,
                          const struct input_entry *now_at, const struct stat *now);
/* Whether nothing has been written to, or cut from, the hole that the file began as. */
bool changes_start_is_blank(int fd, off_t size);
/* Ends the run if the sandbox's disk is full, or lacks `wanted` bytes more, since a write may fail
 * for that alone. */
int changes_check_space(struct sandbox *sandbox, uint64_t wanted);
/* Removes all that the task touched, for the next one. */
void changes_undo(struct sandbox *sandbox);
/* The temporary file through which the compile wrote the Fortran module at `path`, or NULL. */
const struct input_entry *changes_find_module_temp(const struct sandbox *sandbox, const char *path);
