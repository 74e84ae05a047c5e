/* The handlers of a task's trapped system calls. They only fetch, record and answer: the task can
 * change a call's arguments after they were read, and the namespaces confine it all the same.
 * A handler returns -1 if it has ended the run. */
#pragma once

#include "toolchain/intercept/syscalls.h"
#include "toolchain/sandbox/path_resolve.h"

/* From a *_handle function: the call is not one of its own, or needs more doing. */
#define SYS_UNHANDLED 1

int sys_path_handle(struct sandbox *sandbox, struct trap *trap);
/* Takes all the rest, and ends the run for a call that nobody knows. */
int sys_misc_handle(struct sandbox *sandbox, struct trap *trap);
int sys_generic_handle(struct sandbox *sandbox, struct trap *trap);
int sys_inherited_handle(struct sandbox *sandbox, struct trap *trap);
int sys_process_handle(struct sandbox *sandbox, struct trap *trap);
int sys_stdin_handle(struct sandbox *sandbox, struct trap *trap);
int lto_quirks_handle(struct sandbox *sandbox, struct trap *trap);

/* Resolves the path and notes it for the cache. The reply is then its error, if it has one. */
int sys_path_resolve(struct sandbox *sandbox, struct trap *trap, const struct path_arg *arg,
                     enum path_use use, struct resolution *found);
/* Leaves the last interpreter in `path`. */
int sys_exec(struct sandbox *sandbox, struct trap *trap, struct path_arg *path);
int sys_getdents(struct sandbox *sandbox, struct trap *trap);
int sys_stat(struct sandbox *sandbox, struct trap *trap, struct path_call *call);
/* fstat and statfs, with the address that the answer goes to. */
int sys_stat_fd(struct sandbox *sandbox, struct trap *trap, int fd, uint64_t address);
int sys_stat_volume(struct sandbox *sandbox, struct trap *trap, const struct input_entry *entry,
                    uint64_t address);
int sys_modify(struct sandbox *sandbox, struct trap *trap, struct path_call *call);
/* fchmod, futimens and the like. */
int sys_modify_fd(struct sandbox *sandbox, struct trap *trap);
int sys_modify_fd_owner(struct sandbox *sandbox, struct trap *trap, int fd);
/* Before a call that lets its first argument, a descriptor, write elsewhere than at the end. */
int sys_modify_stop_appending(struct sandbox *sandbox, struct trap *trap);
/* Answers a call that gets or lists extended attributes. */
int sys_xattr_read(struct sandbox *sandbox, struct trap *trap, const struct input_entry *entry);
/* Tools that copy a mode set it as an ACL of three entries. Any other ends the run. */
int sys_xattr_check_write(struct sandbox *sandbox, struct trap *trap,
                          const struct input_entry *entry);
/* Gives the first process the origin's resource limits, unless this PC's own are too low. */
int sys_inherited_limits(struct sandbox *sandbox, struct ptracee *first);

/* Both return false if the path is none of theirs; else the open has been dealt with. */
bool pseudo_fs_open(struct sandbox *sandbox, struct trap *trap, const char *path, int flags);
bool lto_quirks_open(struct sandbox *sandbox, struct trap *trap, const char *path, int flags);
/* The descriptor that a path such as /dev/stderr or /dev/fd/63 stands for, or -1. */
int pseudo_fs_descriptor(const char *path);
/* Whether libraries look for this as they start, and do as well without it. */
bool pseudo_fs_lacks(const char *path);
/* From version 4.4, make shares out its jobs through a FIFO. */
bool lto_quirks_makes_jobserver(struct sandbox *sandbox, const struct trap *trap);

/* Whether the task is rustc, and is to do without this file. */
bool rustc_quirks_hide(struct sandbox *sandbox, const struct trap *trap, const char *path);
/* After each sign of what a macro does: ends the run if that needs the origin. */
int rustc_quirks_check_macros(struct sandbox *sandbox);
/* Whether the names in `dir` need not be observed: see rustc_dependency_dirs. */
bool rustc_quirks_lists_dependencies(struct sandbox *sandbox, const struct input_entry *dir);
/* The first notes an .rmeta file. At the next removal, the second sends it in a checkpoint. */
void rustc_quirks_note_rename(struct sandbox *sandbox, struct input_entry *to);
void rustc_quirks_send_metadata(struct sandbox *sandbox);

/* Ends the run for making this call. */
int caller_refuse(struct sandbox *sandbox, const struct trap *trap);
/* Answers an open with `fd`, which it closes. If that cannot be done, it ends the run. */
int caller_give_file(struct sandbox *sandbox, struct trap *trap, int fd, int flags,
                     const char *path);
/* Where the caller's "cwd", "exe" or "fd/N" leads, as a path inside the sandbox. */
bool caller_proc_link(struct sandbox *sandbox, const struct trap *trap, const char *name,
                      char out[LIMIT_PATH]);
/* A copy of the caller's descriptor, or -1. */
int caller_dup_fd(const struct trap *trap, int fd);
/* The status of what is behind the caller's descriptor. */
bool caller_stat(struct sandbox *sandbox, const struct trap *trap, int fd, struct stat *status);
/* The entry behind a descriptor or AT_FDCWD; NULL if it has no path. */
struct input_entry *caller_entry(struct sandbox *sandbox, const struct trap *trap, int fd);
/* Whether the caller's program has one of these file names; see word_list.h. */
bool caller_is(struct sandbox *sandbox, const struct trap *trap, const char *names);
