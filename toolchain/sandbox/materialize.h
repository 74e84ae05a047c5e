/* Puts the origin's files into the sandbox's tmpfs. They stay for that origin's next task. The task
 * runs meanwhile and is not trusted, so nothing here follows a symlink in that tree. A call that
 * returns -1 has ended the run. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Marks what namespaces_enter made. */
void materialize_start(struct sandbox *sandbox);
/* Marks another file or directory of the sandbox's own, below /dev. */
void materialize_fixed(struct sandbox *sandbox, struct input_entry *entry, enum fact_kind kind);
enum placed materialize_current(const struct input_entry *entry);

/* The entry's directory is in place, and its fact is known; for content, so is its hash. */
int materialize_status(struct sandbox *sandbox, struct input_entry *entry);
int materialize_content(struct sandbox *sandbox, struct input_entry *entry);
/* As a directory, whatever its fact says. */
int materialize_dir(struct sandbox *sandbox, struct input_entry *entry);
/* As a file of the task's own, which it may write, rename or unlink. */
int materialize_writable(struct sandbox *sandbox, struct input_entry *entry, bool needs_content);
/* Fills the stub that the task has been appending to. */
int materialize_under_appended(struct sandbox *sandbox, struct input_entry *entry);
/* While the origin hashes a big file: hashes the copy that this PC seems to have. */
void materialize_hash_ahead(const struct sandbox *sandbox, const struct input_entry *entry);
void materialize_remove(struct sandbox *sandbox, struct input_entry *entry);
/* A bound program is hashed once, yet shows whatever is later written to it on this PC. */
int materialize_check_bound(struct sandbox *sandbox);

/* Opens what stands at the entry's path, or with O_PATH | O_NOFOLLOW even a symlink. */
int materialize_open(const struct sandbox *sandbox, const struct input_entry *entry, int flags);
/* A new file that takes room in the sandbox, and has no name. */
int materialize_unnamed(const struct sandbox *sandbox, int flags);
/* The same regular file, with an offset of its own. */
int materialize_reopen(int fd, int flags);
/* Its lstat; false if there is nothing. */
bool materialize_stat(const struct sandbox *sandbox, const struct input_entry *entry,
                      struct stat *status);
