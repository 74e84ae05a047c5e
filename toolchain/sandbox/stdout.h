/* A generic task's standard output and error. Each is a pipe or a file, as on the origin, and what
 * the task writes waits in a file until it is sent. A call that returns -1 has ended the run. */
#pragma once

#include "toolchain/action/result.h"
#include "toolchain/sandbox/sandbox.h"

/* Sets the run's second and third streams. */
int stdout_open(struct sandbox *sandbox, struct err *err);
void stdout_close(struct sandbox_run *run);

/* The descriptor on the origin that this is the stand-in for, or 0. */
int stdout_find(const struct sandbox *sandbox, const struct stat *status);
/* Of those that are files on the origin. */
uint64_t stdout_size_in_files(const struct sandbox *sandbox);
/* The pipe to wait on for descriptor 1 or 2, or -1. */
int stdout_pipe(const struct sandbox *sandbox, int fd);
/* Nobody reads this descriptor on the origin any more. */
void stdout_break_pipe(struct sandbox_run *run, uint32_t fd);
/* Empties the pipes, and sends the next piece if it is time. */
int stdout_pump(struct sandbox *sandbox);
/* Once the task has ended: the file that holds the rest for descriptor 1 or 2, and where that
 * starts. `file` gets -1 if there is none. */
int stdout_finish(struct sandbox *sandbox, int fd, int *file, off_t *from, struct output_end *end);
/* The next command inherits a standard stream's flags. Note them before the task can set any, and
 * check at its end. */
void stdout_note_flags(struct sandbox *sandbox);
int stdout_check_flags(struct sandbox *sandbox);
