/* Extended attributes do not travel, so a general task goes home if a file may have any. An `entry`
 * is NULL for a file with no name. */
#pragma once

#include "toolchain/sandbox/syscall_args.h"

/* Answers a call that gets or lists them. */
int sys_xattr_read(struct trap *trap, const struct input_entry *entry);
/* Tools that copy a mode set it as an ACL of three entries. Any other sends the task home. */
int sys_xattr_check_write(struct trap *trap, const struct input_entry *entry);
int sys_xattr_write(struct trap *trap, const struct path_call *call, const char *path);
