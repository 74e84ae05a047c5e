/* The handlers of a task's system calls. */
#pragma once

#include "toolchain/sandbox/path_resolve.h"
#include "toolchain/sandbox/trap.h"

#define NONE (-1)

/* A path argument: which arguments hold its directory and its text, and what is done with it. */
struct path_operand {
    int dir, path;
    enum path_use use;
    bool follow;
};

struct path_call {
    int number;
    int (*handle)(struct trap *trap, const struct path_call *call, const char *path);
    struct path_operand first;
    int flags; /* the argument with flags, a mode or a buffer */
    struct path_operand second;
};

/* 0 for NONE. */
int operand_argument(const struct trap *trap, int index);
/* Resolves the path and notes it for the cache. On success, the reply is the error if there is one.
 */
int operand_find(struct trap *trap, struct path_operand operand, const char *path,
                 struct resolution *found);
/* The same for the first operand of a call whose flags may hold AT_SYMLINK_NOFOLLOW. */
int operand_find_first(struct trap *trap, const struct path_call *call, const char *path,
                       struct resolution *found);

/* False if the call is not one of them. */
bool sys_path_handle(struct trap *trap);

/* A call that it does not know sends the task home. */
void sys_misc_handle(struct trap *trap);

/* False if the call is not one of them. */
bool sys_generic_handle(struct trap *trap);

/* False if the call is not one of these. */
bool sys_inherited_handle(struct trap *trap);

/* False if the call is not one of these. */
bool sys_process_handle(struct trap *trap);

/* Has the input fetched if this call is its first use. Returns whether the call needs no more. */
bool sys_stdin_handle(struct trap *trap);

int sys_exec(struct trap *trap, const struct path_call *call, const char *path);

/* Answers getdents64 and getdents. */
int sys_getdents(struct trap *trap);

int sys_stat(struct trap *trap, const struct path_call *call, const char *path);
/* fstat, with the address that its answer goes to. */
int sys_stat_fd(struct trap *trap, int fd, uint64_t address);
/* statfs and fstatfs. */
int sys_stat_volume(struct trap *trap, const struct input_entry *entry, uint64_t address);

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

/* Answers a call that gets or lists them. */
int sys_xattr_read(struct trap *trap, const struct input_entry *entry);
/* Tools that copy a mode set it as an ACL of three entries. Any other sends the task home. */
int sys_xattr_check_write(struct trap *trap, const struct input_entry *entry);
int sys_xattr_write(struct trap *trap, const struct path_call *call, const char *path);

/* The descriptor that a path such as /dev/stderr or /dev/fd/63 stands for, or -1. */
int pseudo_fs_descriptor(const char *path);
/* Whether libraries look for this as they start, and do as well without it. */
bool pseudo_fs_lacks(const char *path);
/* False if the path is none of these; else the open has been dealt with. */
bool pseudo_fs_open(struct trap *trap, const char *path, int flags);

/* From version 4.4, make shares out its jobs through a FIFO. */
bool lto_quirks_makes_jobserver(const struct trap *trap);
/* Both return false if the call is none of these; else it has been dealt with. */
bool lto_quirks_open(struct trap *trap, const char *path, int flags);
bool lto_quirks_handle(struct trap *trap);

/* Gives the first process the origin's resource limits, unless this PC's own are too low. */
int sys_inherited_limits(struct sandbox *sandbox, struct ptracee *first);
