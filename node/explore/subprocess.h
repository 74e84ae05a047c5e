/* The other programs that a launcher runs: ssh, and a scheduler's commands. */
#pragma once

#include <sys/types.h>

#include "base/err.h"
#include "base/str.h"

/* Starts a program from PATH with those three standard streams and no other descriptor. It is
 * deaf to the terminal's signals, which it is to outlive. Returns its id, or -1. */
pid_t subprocess_spawn(char *const *words, const int streams[3], struct err *err);
/* Leaves it to be reaped by subprocess_end. */
bool subprocess_has_ended(pid_t pid);
/* Stops it if need be. Returns whether it had ended with success. */
bool subprocess_end(pid_t pid);
/* Appends what a non-blocking descriptor has, keeping only the last few kB. False at its end. */
bool subprocess_read(int fd, struct buf *tail);

/* Runs a shell command to its end, within a time-out. `arguments` may be NULL. A failure's text is
 * what the command printed. */
int subprocess_run_shell(const char *command, const struct strings *arguments, struct buf *output,
                         struct err *err);
