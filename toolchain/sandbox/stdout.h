/* A general task's standard output and error. Each is a pipe or a file, as at home, and what the
 * task writes waits in a file until it is sent. A call that returns -1 has ended the run. */
#pragma once

#include "toolchain/action/result.h"
#include "toolchain/sandbox/sandbox.h"

/* Sets the run's second and third streams. */
int output_open(struct sandbox *sandbox, struct err *err);
void output_close(struct run *run);

/* The descriptor at home that this is the stand-in for, or 0. */
int output_find(const struct sandbox *sandbox, const struct stat *status);
/* Of those that are files at home. */
uint64_t output_size_in_files(const struct sandbox *sandbox);
/* The pipe to wait on for descriptor 1 or 2, or -1. */
int output_pipe(const struct sandbox *sandbox, int fd);
void output_hear(struct sandbox *sandbox, const wire_value *message);
/* Empties the pipes, and sends the next piece if it is time. */
int output_pump(struct sandbox *sandbox);
/* Once the task has ended: the file that holds the rest for descriptor 1 or 2, and where that
 * starts. `file` gets -1 if there is none. */
int output_finish(struct sandbox *sandbox, int fd, int *file, off_t *from, struct output_end *end);
/* The next command inherits a standard stream's flags. Note them before the task can set any, and
 * check at its end. */
void output_note_flags(struct sandbox *sandbox);
int output_check_flags(struct sandbox *sandbox);
