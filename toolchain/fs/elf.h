/* The little that mesh needs to know of ELF files, which are untrusted here. */
#pragma once

#include <link.h>
#include <stdbool.h>

#include "base/limits.h"
#include "base/str.h"

#define ELF_MOST_SECTIONS 64

/* The kind of processor that a file is for. */
struct elf_target {
    uint16_t machine;          /* EM_*, if the byte order is this machine's */
    uint8_t class, byte_order; /* ELFCLASS*, ELFDATA* */
};

/* False unless it is an ELF file, of whatever type. */
bool elf_read_target(int fd, struct elf_target *out);
/* That of mesh itself. */
struct elf_target elf_own_target(void);
bool elf_is_native(int fd);

/* An executable or a shared library. */
bool elf_is_program(int fd);
/* Whether a file that starts with these bytes may be one. */
bool elf_starts_program(struct span start);
/* The loader that the kernel opens for this program; false if it has none. */
bool elf_interpreter(int fd, char out[LIMIT_PATH]);
/* Adds the names of the libraries that a 64-bit program needs. */
void elf_libraries(int fd, struct strings *names);
/* Adds its lists of directories to search for them. */
void elf_run_paths(int fd, struct strings *lists);

/* The first sections of a program with mesh's own word size. */
struct elf_sections {
    ElfW(Shdr) items[ELF_MOST_SECTIONS];
    size_t count;
    ElfW(Shdr) names; /* the one that holds the names of all */
};

bool elf_read_sections(int fd, struct elf_sections *out);
/* Where in the file one of those lies. Leaves both alone if there is none of that name. */
bool elf_find_section(int fd, const char *name, uint64_t *offset, uint64_t *size);
