/* The calls that move or remove a path, or set its mode, time or owner. */
#pragma once

#include "toolchain/sandbox/syscall_args.h"

int sys_modify_rename(struct trap *trap, const struct path_call *call, const char *path);
int sys_modify_remove(struct trap *trap, const struct path_call *call, const char *path);
int sys_modify_mode(struct trap *trap, const struct path_call *call, const char *path);
int sys_modify_time(struct trap *trap, const struct path_call *call, const char *path);
int sys_modify_owner(struct trap *trap, const struct path_call *call, const char *path);

/* fchmod, futimens and the like. */
int sys_modify_fd(struct trap *trap);
/* For a chown whose ids start at this argument: ends the run unless it changes nothing. */
int sys_modify_check_owner(struct trap *trap, int index, const struct input_entry *entry);
int sys_modify_link(struct trap *trap, const struct path_call *call, const char *path);
/* Before a call that lets its first argument, a descriptor, write elsewhere than at the end. */
int sys_modify_stop_appending(struct trap *trap);
/* Ends the run if the first argument is a descriptor that stands in for one at home. */
int sys_modify_refuse_stream(struct trap *trap);
/* Before the mode of what was found is set. */
int sys_modify_note_mode(struct trap *trap, const struct resolution *found);
