#include "toolchain/cross/architecture.h"

#include <elf.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define MACHINE_LOONGARCH 258

/* All are little-endian. The names are qemu's too. */
static const struct {
    const char *name;
    unsigned machine, class;
} known[ARCHITECTURE_COUNT] = {
    {"unknown", EM_NONE, ELFCLASSNONE},  {"x86_64", EM_X86_64, ELFCLASS64},
    {"aarch64", EM_AARCH64, ELFCLASS64}, {"riscv64", EM_RISCV, ELFCLASS64},
    {"ppc64le", EM_PPC64, ELFCLASS64},   {"loongarch64", MACHINE_LOONGARCH, ELFCLASS64},
    {"i386", EM_386, ELFCLASS32},        {"arm", EM_ARM, ELFCLASS32},
};

unsigned architecture_named(const char *name)
{
    if (!strncmp(name, "armv", strlen("armv")))
        name = "arm";
    else if (!strcmp(name, "i586") || !strcmp(name, "i686"))
        name = "i386";
    for (unsigned i = 0; i < ARCHITECTURE_COUNT; i++)
        if (!strcmp(known[i].name, name))
            return i;
    return ARCHITECTURE_UNKNOWN;
}

const char *architecture_name(unsigned architecture)
{
    return known[architecture].name;
}

/* The fields that matter lie at the same places in both classes. */
static bool read_header(const char *path, Elf32_Ehdr *header)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool is_elf = pread(fd, header, sizeof *header, 0) == sizeof *header &&
                  !memcmp(header->e_ident, ELFMAG, SELFMAG);
    close(fd);
    return is_elf;
}

unsigned architecture_of(const char *program)
{
    Elf32_Ehdr header;
    if (!read_header(program, &header) && !read_header("/bin/sh", &header))
        return ARCHITECTURE_UNKNOWN;
    for (unsigned i = 0; header.e_ident[EI_DATA] == ELFDATA2LSB && i < ARCHITECTURE_COUNT; i++)
        if (known[i].machine == header.e_machine && known[i].class == header.e_ident[EI_CLASS])
            return i;
    return ARCHITECTURE_UNKNOWN;
}
