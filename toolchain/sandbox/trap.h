/* One system call that a task is waiting in. The supervisor only fetches, records and answers:
 * the task can change a call's arguments after they were read, and the namespaces confine it all
 * the same. */
#pragma once

#include <linux/seccomp.h>

#include "toolchain/sandbox/sandbox.h"

struct trap {
    struct sandbox *sandbox;
    int listener;
    struct ptracee *caller; /* NULL unless it is traced */
    struct seccomp_notif call;
    struct seccomp_notif_resp reply; /* starts as "let the kernel go on" */
};

/* A handler returns -1 if it has ended the run. These two set the reply, and return 0. */
int trap_fail(struct trap *trap, int error);
int trap_return(struct trap *trap, int64_t value);
/* Writes the bytes to the caller first, and fails with EFAULT if it cannot. */
int trap_answer(struct trap *trap, uint64_t address, struct span bytes, int64_t value);
/* Sends the task home for making this call. */
int trap_refuse(struct trap *trap);

bool trap_read_text(const struct trap *trap, uint64_t address, char out[LIMIT_PATH]);
bool trap_read(const struct trap *trap, uint64_t address, void *out, size_t size);
bool trap_write(const struct trap *trap, uint64_t address, struct span bytes);
/* The traced process that has this thread, or with 0 the caller's. NULL if there is none. */
struct ptracee *trap_process(const struct trap *trap, pid_t pid);
/* The caller's number in /proc, or 0. */
long trap_proc_id(const struct trap *trap);
/* Where the caller's "cwd", "exe" or "fd/N" leads, as a path inside the sandbox. */
bool trap_read_proc_link(const struct trap *trap, const char *name, char out[LIMIT_PATH]);
/* A copy of the caller's descriptor, or -1. */
int trap_borrow(const struct trap *trap, int fd);
/* The status of what is behind the caller's descriptor. */
bool trap_stat(const struct trap *trap, int fd, struct stat *status);
/* Answers an open with `fd`, which it closes. If that cannot be done, it ends the run. */
int trap_return_file(struct trap *trap, int fd, int flags, const char *path);
/* The entry behind a descriptor or AT_FDCWD; NULL if it has no path. */
struct input_entry *trap_entry_of(const struct trap *trap, int fd);
/* Whether the caller's program has this file name. */
bool trap_is_run_by(const struct trap *trap, const char *name);
