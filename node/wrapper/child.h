/* Running a command as a child, in a way that its caller cannot tell from an exec: it inherits
 * everything, gets the signals that are sent to us, and we end as it ends. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/err.h"

struct child {
    pid_t pid;
    sigset_t awaited; /* blocked from child_start on */
    sigset_t inherited_mask;
    struct sigaction inherited_action; /* for SIGCHLD */
    bool has_ended;
    int wait_status;
};

/* Those that a wrapper passes on to its command, wherever that runs. */
void child_add_forwarded_signals(sigset_t *set);
/* With `watch_terminal`, child_wait also takes SIGTSTP and SIGWINCH. The child first calls
 * `prepare`, if there is one, and goes no further if that returns false. */
int child_start(struct child *child, const char *path, char **argv, bool watch_terminal,
                bool (*prepare)(void *context), void *context, struct err *err);
/* Once it has ended: takes signals as before child_start, so that another command can be run. */
void child_release(const struct child *child);
/* Waits for one signal, or for `timeout_ms` unless that is negative, and passes the signal on if
 * the child has not had it too. Returns the signal, or 0. */
int child_wait(struct child *child, int timeout_ms);
/* Obeys a SIGTSTP that child_wait took, and returns once both processes may go on. */
void child_suspend(const struct child *child);
/* As a shell reports it: 128 plus the signal, if there was one. */
int child_status(const struct child *child);
/* Dies of the signal that the child died of, or else returns its exit status. */
int child_end_alike(const struct child *child);
