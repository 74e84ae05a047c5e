/* The watching side of the library in shim/. */
#pragma once

#include "toolchain/sandbox/trap.h"
#include "toolchain/tracer/tracer.h"

/* Leaves witness->journal NULL where the library cannot be used. */
void access_buffer_open(struct tracer *tracer);
void access_buffer_close(struct tracer *tracer);
/* Whether this program would load the library without a word. */
bool access_buffer_suits(const struct tracer *tracer, const char *program);
/* Answers the trap if it is the library's question about a program. */
bool access_buffer_answer(const struct tracer *tracer, struct trap *trap);
/* Moves new entries of the journal into the trace. */
void access_buffer_drain(struct tracer *tracer);
