/* The supervisor's side of the shortcut in shim/: answers to realpath and open that tasks can
 * reuse. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Puts the library and the table into the sandbox. */
int memo_start(struct sandbox *sandbox, struct err *err);
/* Whether to preload the library into this task. */
bool memo_suits(struct sandbox *sandbox);
/* Answers as SHORTCUT_FD says, or returns -1 having ended the run. */
int memo_resolve(struct sandbox *sandbox, struct entry *from, const char *path,
                 const char **answer);
/* The task has been let open this path for reading, from its working directory. */
void memo_offer(struct sandbox *sandbox, const char *path);
/* Before a trapped call goes on, since it may be about to change the working directory. */
void memo_follow(struct sandbox *sandbox);
/* An entry that some answer rests on is about to change. */
void memo_void(struct sandbox *sandbox);
/* Once the task's processes are gone: records what the answers that it reused rest on. */
void memo_collect(struct sandbox *sandbox);
/* Before a task. */
void memo_refresh(struct sandbox *sandbox);
