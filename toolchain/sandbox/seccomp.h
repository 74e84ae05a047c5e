/* The system calls that a task may make freely. Every other one goes to the supervisor. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/* Compiles the filter for compiles or for general tasks once, for filter_install. */
int filter_build(bool is_generic, struct buf *program, struct err *err);
/* In a task's process. Returns the descriptor on which its traps arrive, or -1. */
int filter_install(struct span program);
/* Writes the name of a call, or else its number. */
void filter_name_call(int number, char *out, size_t capacity);
