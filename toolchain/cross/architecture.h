/* Processor architectures, as small numbers. */
#pragma once

#define ARCHITECTURE_COUNT 8
#define ARCHITECTURE_UNKNOWN 0

/* By the name that uname gives. */
unsigned architecture_named(const char *name);
const char *architecture_name(unsigned architecture);
/* The one that runs this program, by its ELF header; for a script, that of the shell. */
unsigned architecture_of(const char *program);
