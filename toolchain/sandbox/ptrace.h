/* Follows a general task's processes and threads with ptrace. That alone shows a signal that breaks
 * into a trapped call, and the death of a process that the task's first does not report. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Before the task's process is forked. Ends the run if this PC cannot give it what it inherits. */
int tracer_prepare(struct sandbox *sandbox);
/* While that process waits in its first trap. */
int tracer_attach(struct sandbox *sandbox, pid_t first);
/* Deals with every stop and death so far. Call it when `signal_fd` is readable. */
void tracer_catch_up(struct sandbox *sandbox);
void tracer_finish(struct tracer *tracer);

/* NULL if it is not traced. The pointer lasts until the next tracer_catch_up. */
struct tracee *tracer_find(const struct tracer *tracer, pid_t pid);
/* At each trap. Returns the caller, or NULL as above. */
struct tracee *tracer_note_call(struct sandbox *sandbox, const struct seccomp_notif *call);
/* The caller is about to clone with these flags. Ends the run if that is too many. */
int tracer_admit(struct sandbox *sandbox, struct tracee *caller, uint64_t flags);
/* Lets go of a thread, so that the task's leak checker can trace it. */
int tracer_release(struct sandbox *sandbox, pid_t pid);

/* To a process, or with a negative `target` to a group. Returns whether there was any. */
bool tracer_signal(struct tracer *tracer, pid_t target, int number);
/* The task is about to send it itself. Its own SIGKILL is no fault of this PC's. */
void tracer_expect_signal(struct sandbox *sandbox, pid_t process, int number);
bool tracer_has_ever_had(const struct tracer *tracer, pid_t pid);
bool tracer_finds_any(struct tracer *tracer);
/* Of the live processes, and those that they have waited for. */
uint64_t tracer_cpu_ms(const struct sandbox *sandbox);
