/* A general task owns all that is in its sandbox, and is not root there. These keep that from
 * showing. A call that returns -1 has ended the run. */
#pragma once

#include "toolchain/sandbox/path_resolve.h"

/* The mode for the sandbox's directory, whose owner's bits are what the user may do at home. */
mode_t rights_dir_mode(const struct fact *fact);
/* Before the origin's file or directory is changed. May set found->error. */
int rights_check_change(struct sandbox *sandbox, enum use use, struct found *found);
/* Before `rest` is looked up in the directory. The supervisor, which answers many calls, may search
 * any. */
int rights_check_search(struct sandbox *sandbox, const struct entry *dir, const char *rest);
/* Before root uses something that the task has made or changed. */
int rights_check_root(struct sandbox *sandbox, const struct entry *entry, mode_t mode,
                      enum use use);
/* The nearest entry, from this one up, that is still the origin's. */
const struct entry *rights_nearest_untouched(const struct sandbox *sandbox,
                                             const struct entry *entry);
