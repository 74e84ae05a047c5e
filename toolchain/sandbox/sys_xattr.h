/* Extended attributes do not travel, so a general task goes home if a file may have any. An `entry`
 * is NULL for a file with no name. */
#pragma once

#include "toolchain/sandbox/syscall_args.h"

/* Answers a call that gets or lists them. */
int attribute_calls_read(struct trap *trap, const struct entry *entry);
/* Tools that copy a mode set it as an ACL of three entries. Any other sends the task home. */
int attribute_calls_check_write(struct trap *trap, const struct entry *entry);
int attribute_calls_write(struct trap *trap, const struct path_call *call, const char *path);
