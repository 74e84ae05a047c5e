#include "toolchain/cross/architecture.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "toolchain/fs/elf.h"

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

static bool read_target(const char *path, struct elf_target *target)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool is_elf = elf_read_target(fd, target);
    close(fd);
    return is_elf;
}

unsigned architecture_of(const char *program)
{
    struct elf_target target;
    if (!read_target(program, &target) && !read_target("/bin/sh", &target))
        return ARCHITECTURE_UNKNOWN;
    for (unsigned i = 0; target.byte_order == ELFDATA2LSB && i < ARCHITECTURE_COUNT; i++)
        if (known[i].machine == target.machine && known[i].class == target.class)
            return i;
    return ARCHITECTURE_UNKNOWN;
}
