/* A task: a command and all that it inherits. */
#pragma once

#include "base/limits.h"
#include "base/wire.h"
#include "toolchain/action/inheritance.h"

/* What is behind one of the descriptors 0, 1 and 2. */
struct task_terminal {
    bool is_terminal;
    uint16_t columns, rows;
};

/* Who and where a generic task takes itself to be. */
struct credentials {
    uint32_t uid, gid;
    uint32_t groups[LIMIT_GROUPS], group_count;
    char host[LIMIT_NAME + 1];
};

/* Owns its strings. */
struct task {
    char *program; /* what execve is given: found along PATH already, and relative to cwd */
    char *cwd;     /* clean, and free of symlinks */
    struct strings argv, env;
    uint32_t umask;
    bool is_generic; /* any command with its whole environment, not a compiler's */
    struct task_terminal terminals[3];
    bool output_is_merged; /* stdout and stderr are one file, so the order between them counts */
    /* For a speculative compile: directories still to be made, which it finds empty. */
    struct strings assumed_dirs;

    /* For generic tasks. */
    struct credentials credentials;
    struct inheritance inheritance;
    uint32_t timeout_ms;       /* after which its test runner ends it; 0 if it is no test */
    bool streams_output;       /* while it runs */
    bool must_hold_throughout; /* all that it observes, not only when it does; as for the cache */
    bool shows_lender_name;    /* the lender's name is put in place of the host's */
    bool processor_differs;    /* the lender's from the origin's, so a compiler runs locally */
};

#define TASK_NO_TIMEOUT UINT32_MAX

/* For so long a test's failure is not believed, since it can be run again within its time-out. */
static inline uint32_t task_rerun_window_ms(const struct task *task)
{
    return task->timeout_ms / 3;
}

/* Fills in `credentials` from the calling process. */
void task_describe_caller(struct task *task);

/* The fields go into, and come from, a message that may hold others. */
void task_write(const struct task *task, struct wire_out *message);
int task_read(struct task *task, const wire_value *message, struct err *err);
void task_free(struct task *task);
