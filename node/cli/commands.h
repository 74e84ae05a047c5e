/* The commands, and what they share. Each gets its own name as argv[0] and returns the exit
 * status. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/err.h"

#define EXIT_USAGE 2

int command_up(int argc, char **argv);
int command_down(int argc, char **argv);
int command_leave(int argc, char **argv);
int command_pause(int argc, char **argv);
int command_resume(int argc, char **argv);
int command_invite(int argc, char **argv);
int command_trust(int argc, char **argv);
int command_rekey(int argc, char **argv);
int command_keygen(int argc, char **argv);
int command_jobs(int argc, char **argv);
int command_status(int argc, char **argv);
int command_each(int argc, char **argv);
int command_cache(int argc, char **argv);
int command_trace(int argc, char **argv);
int command_why(int argc, char **argv);
int command_explore(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_stats(int argc, char **argv);
int command_top(int argc, char **argv);
int command_tray(int argc, char **argv);

/* Prints "mesh: MESSAGE" on stderr, and returns `status`. */
int cli_complain(int status, const char *format, ...) PRINTF_LIKE(2, 3);
/* The same for an error, with a hint if it is that no node is running. */
int cli_request_failed(const struct err *err);
int command_refuse_argument(const char *command, const char *argument);

/* Reads `--for DURATION` or `--for=DURATION` at argv[*index], and moves to its last argument.
 * Returns 1 if it was there, 0 if not, and -1 after complaining about it. */
int command_take_duration(int argc, char **argv, int *index, uint32_t most, uint32_t *seconds);
/* A connection to the user's own node or, if there is none, to the system service; or -1. */
int cli_connect(struct err *err);
