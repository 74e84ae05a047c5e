/* The calls that move or remove a path, or set its mode, time or owner. */
#pragma once

#include "toolchain/sandbox/syscall_args.h"

int change_calls_rename(struct trap *trap, const struct path_call *call, const char *path);
int change_calls_remove(struct trap *trap, const struct path_call *call, const char *path);
int change_calls_mode(struct trap *trap, const struct path_call *call, const char *path);
int change_calls_time(struct trap *trap, const struct path_call *call, const char *path);
int change_calls_owner(struct trap *trap, const struct path_call *call, const char *path);

/* fchmod, futimens and the like. */
int change_calls_by_descriptor(struct trap *trap);
/* For a chown whose ids start at this argument: ends the run unless it changes nothing. */
int change_calls_check_owner(struct trap *trap, int index, const struct entry *entry);
int change_calls_link(struct trap *trap, const struct path_call *call, const char *path);
/* Before a call that lets its first argument, a descriptor, write elsewhere than at the end. */
int change_calls_stop_appending(struct trap *trap);
/* Ends the run if the first argument is a descriptor that stands in for one at home. */
int change_calls_refuse_stream(struct trap *trap);
/* Before the mode of what was found is set. */
int change_calls_note_mode(struct trap *trap, const struct found *found);
