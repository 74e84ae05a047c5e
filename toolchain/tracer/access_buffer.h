/* The watching side of the library in shim/. */
#pragma once

#include "toolchain/sandbox/trap.h"
#include "toolchain/tracer/tracer.h"

/* Leaves witness->journal NULL where the library cannot be used. */
void preload_open(struct witness *witness);
void preload_close(struct witness *witness);
/* Whether this program would load the library without a word. */
bool preload_suits(const struct witness *witness, const char *program);
/* Whether an ELF file is for the processor and word size that mesh is. */
bool preload_is_native(int fd);
/* Answers the trap if it is the library's question about a program. */
bool preload_answer(const struct witness *witness, struct trap *trap);
/* Moves new entries of the journal into the trace. */
void preload_drain(struct witness *witness);
