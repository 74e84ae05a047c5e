/* The supervisor's side of preload/path_hooks.c: answers to realpath and open that tasks can
 * reuse. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

/* Puts the library and the table into the sandbox. */
int path_cache_start(struct sandbox *sandbox, struct err *err);
/* Whether to preload the library into this task. */
bool path_cache_suits(struct sandbox *sandbox);
/* Answers as PATH_HOOKS_FD says, or returns -1 having ended the run. */
int path_cache_resolve(struct sandbox *sandbox, struct input_entry *from, const char *path,
                       const char **answer);
/* The task has been let open this path for reading, from its working directory. */
void path_cache_offer(struct sandbox *sandbox, const char *path);
/* Before a trapped call goes on, since it may be about to change the working directory. */
void path_cache_follow(struct sandbox *sandbox);
void path_cache_invalidate(struct sandbox *sandbox);
/* The entry is about to change. Returns whether a task may have had an answer for it from here. */
bool path_cache_note_change(struct sandbox *sandbox, struct input_entry *entry);
/* Once the task's processes are gone: records what the answers that it reused rest on. */
void path_cache_collect(struct sandbox *sandbox);
/* Before a task. */
void path_cache_refresh(struct sandbox *sandbox);
