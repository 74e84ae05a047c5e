/* Puts the origin's files into the sandbox's tmpfs. They stay for that origin's next task.
 * The task runs meanwhile and is not trusted, so nothing here follows a link in that tree.
 * A call that returns -1 has ended the run. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Marks what confine_self made. */
void place_start(struct sandbox *sandbox);
/* Marks another file of the sandbox's own, in /dev. */
void place_fixed(struct sandbox *sandbox, const char *path);
/* The same for a file or directory further down. */
void place_own(struct sandbox *sandbox, struct entry *entry, enum fact_kind kind);
enum placed place_current(const struct entry *entry);

/* The entry's directory is in place, and its fact is known; for content, so is its hash. */
int place_status(struct sandbox *sandbox, struct entry *entry);
int place_content(struct sandbox *sandbox, struct entry *entry);
/* As a directory, whatever its fact says. */
int place_dir(struct sandbox *sandbox, struct entry *entry);
/* As a file of the task's own, which it may write, rename or unlink. */
int place_writable(struct sandbox *sandbox, struct entry *entry, bool needs_content);
/* Fills the stub that the task has been appending to. */
int place_under_appended(struct sandbox *sandbox, struct entry *entry);
/* While the origin hashes a big file: hashes the copy that this PC seems to have. */
void place_anticipate(const struct sandbox *sandbox, const struct entry *entry);
void place_remove(struct sandbox *sandbox, struct entry *entry);
/* A bound program is hashed once, yet shows whatever is later written to it on this PC. */
int place_check_bound(struct sandbox *sandbox);

/* Opens what stands at the entry's path, or with O_PATH | O_NOFOLLOW even a link. */
int place_open(const struct sandbox *sandbox, const struct entry *entry, int flags);
/* A new file that takes room in the sandbox, and has no name. */
int place_unnamed(const struct sandbox *sandbox, int flags);
/* The same regular file, with an offset of its own. */
int place_reopen(int fd, int flags);
/* Its lstat; false if there is nothing. */
bool place_look(const struct sandbox *sandbox, const struct entry *entry, struct stat *status);
