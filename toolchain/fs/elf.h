/* The little that mesh needs to know of ELF files, which are untrusted here. */
#pragma once

#include <stdbool.h>

#include "base/limits.h"
#include "base/str.h"

/* An executable or a shared library. */
bool elf_is_program(int fd);
/* Whether a file that starts with these bytes may be one. */
bool elf_starts_program(struct span start);
/* The loader that the kernel opens for this program; false if it has none. */
bool elf_interpreter(int fd, char out[LIMIT_PATH]);
/* Adds the names of the libraries that a 64-bit program needs. */
void elf_libraries(int fd, struct strings *names);
