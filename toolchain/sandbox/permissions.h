/* A generic task owns all that is in its sandbox, and is not root there. These keep that from
 * showing. A call that returns -1 has ended the run. */
#pragma once

#include "toolchain/sandbox/path_resolve.h"

/* The mode for the sandbox's directory, whose owner's bits are what the user may do on the
 * origin. */
mode_t permissions_dir_mode(const struct fact *fact);
/* Before the origin's file or directory is changed. May set found->error. */
int permissions_check_change(struct sandbox *sandbox, enum path_use use, struct resolution *found);
/* Before `rest` is looked up in the directory. The supervisor, which answers many calls, may search
 * any. */
int permissions_check_search(struct sandbox *sandbox, const struct input_entry *dir,
                             const char *rest);
/* Before root uses something that the task has made or changed. */
int permissions_check_root(struct sandbox *sandbox, const struct input_entry *entry, mode_t mode,
                           enum path_use use);
