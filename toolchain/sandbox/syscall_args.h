/* How a system call names its paths, for the handlers in path_calls.c's table. */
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
