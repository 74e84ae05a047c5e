/* Tells the loop when a process has ended, whether or not it is the node's child. */
#pragma once

#include <sys/types.h>
#include <uv.h>

struct exit_watch;

/* NULL if the process cannot be watched. The watch is freed before `ended` is called. */
struct exit_watch *exit_watch_start(uv_loop_t *loop, pid_t pid, void (*ended)(void *context),
                                    void *context);
void exit_watch_cancel(struct exit_watch *watch);
/* Kills a child and reaps it once it is gone. */
void exit_watch_kill(uv_loop_t *loop, pid_t child);
