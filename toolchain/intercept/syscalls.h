/* System calls by name, and the arguments of those that take a path. Each of these comes in several
 * forms, such as lstat and fstatat, which are all decoded into the newest. */
#pragma once

#include <sched.h>

#include "toolchain/intercept/trap.h"

/* clone's flags that ask for nothing but a process or a thread. */
#define SYSCALL_PLAIN_CLONE                                                                        \
    (CSIGNAL | CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_VFORK | CLONE_THREAD |    \
     CLONE_SYSVSEM | CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID |                   \
     CLONE_CHILD_SETTID)
#define SYSCALL_MOST_NAMED 128

/* The numbers of those calls, named with spaces between, that this architecture has. Returns how
 * many there are, or -1 if a name is unknown. */
int syscall_numbers(const char *names, int out[SYSCALL_MOST_NAMED]);
/* The name of a call, or else its number. It lasts until the next is asked for. */
const char *syscall_name(int number);

enum path_op {
    PATH_OPEN,
    PATH_STAT,
    PATH_STATX,
    PATH_ACCESS,
    PATH_READLINK,
    PATH_EXEC,
    PATH_CHDIR,
    PATH_TRUNCATE,
    PATH_UNLINK,
    PATH_MKDIR,
    PATH_SYMLINK,
    PATH_RENAME,
    PATH_CHMOD,
    /* No compiler needs those from here on. */
    PATH_LINK,
    PATH_MKNOD,
    PATH_CHOWN,
    PATH_UTIMES,
    PATH_STATFS,
    PATH_GET_XATTR, /* or list them */
    PATH_SET_XATTR, /* or remove one */
};

struct path_arg {
    int dir_fd;  /* or AT_FDCWD */
    bool follow; /* a symlink at its end */
    uint64_t address;
    char text[LIMIT_PATH]; /* left for the caller to read from there */
};

struct path_call {
    enum path_op op;
    int flags;                     /* O_*, AT_* or RENAME_* */
    const __u64 *rest;             /* the arguments after the first path */
    struct path_arg first, second; /* only a rename or a hard link has a second */
};

/* False if the trapped call takes no path. */
bool syscall_decode_path(const struct trap *trap, struct path_call *call);
