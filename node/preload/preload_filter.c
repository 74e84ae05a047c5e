#include "node/preload/preload_filter.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/word_list.h"
#include "toolchain/fs/elf.h"

/* Both are the kernel's. */
#define SCRIPT_HEAD_SIZE 256
#define MOST_NESTED_SCRIPTS 4

#define LONGEST_MARK 32
#define LIBC_NAME "libc.so.6"
#define QUOTED(word) #word
#define TEXT_OF(macro) QUOTED(macro)
/* These two releases of glibc added no symbols. */
#if __GLIBC_MINOR__ == 37
#define SYMBOL_VERSION 36
#elif __GLIBC_MINOR__ == 40
#define SYMBOL_VERSION 39
#else
#define SYMBOL_VERSION __GLIBC_MINOR__
#endif

static const char *own_loader(void)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number */
    const ElfW(Phdr) *segments = (const ElfW(Phdr) *)getauxval(AT_PHDR);
    ElfW(Addr) own_address = 0;
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (segments[i].p_type == PT_PHDR)
            own_address = segments[i].p_vaddr;
        if (segments[i].p_type == PT_INTERP)
            return (const char *)segments + (ptrdiff_t)(segments[i].p_vaddr - own_address);
    }
    return "";
}

/* `marks` ends with NULL. */
static bool section_holds(int fd, const ElfW(Shdr) * section, const char *const *marks)
{
    char piece[4096];
    for (size_t at = 0; at < section->sh_size; at += sizeof piece - LONGEST_MARK) {
        size_t size = section->sh_size - at < sizeof piece ? section->sh_size - at : sizeof piece;
        if (pread(fd, piece, size, (off_t)(section->sh_offset + at)) != (ssize_t)size)
            return false;
        for (const char *const *mark = marks; *mark; mark++)
            if (memmem(piece, size, *mark, strlen(*mark)))
                return true;
    }
    return false;
}

static bool strings_hold(int fd, const struct elf_sections *sections, const char *const *marks)
{
    for (size_t i = 0; i < sections->count; i++) {
        const ElfW(Shdr) *section = &sections->items[i];
        if (section->sh_type == SHT_STRTAB && (section->sh_flags & SHF_ALLOC) &&
            section_holds(fd, section, marks))
            return true;
    }
    return false;
}

/* Nix and Guix keep a glibc of their own beside its loader. The library loads there too, if that
 * has the symbol versions of the release that mesh was built with. */
static bool is_recent_glibc(const char *loader)
{
    static const char *const version[] = {"GLIBC_2." TEXT_OF(SYMBOL_VERSION), NULL};
    char path[LIMIT_PATH + sizeof LIBC_NAME];
    const char *name = basename(loader);
    struct elf_sections sections;
    if (strcmp(name, basename(own_loader())) != 0)
        return false;
    memcpy(mempcpy(path, loader, (size_t)(name - loader)), LIBC_NAME, sizeof LIBC_NAME);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    bool is_recent = elf_read_sections(fd, &sections) && strings_hold(fd, &sections, version);
    close(fd);
    return is_recent;
}

static enum hook_kind choose_for_elf(int fd)
{
    static const char *const go[] = {".go.buildinfo", ".note.go.buildid", NULL};
    static const char *const mesh[] = {".note.mesh", NULL};
    /* A sanitizer's runtime refuses to start behind another library. */
    static const char *const sanitizer[] = {"san_init", "san.so", "libclang_rt.", NULL};
    char loader[LIMIT_PATH];
    struct elf_sections sections;
    if (!elf_interpreter(fd, loader) ||
        (strcmp(loader, own_loader()) != 0 && !is_recent_glibc(loader)))
        return HOOK_SYMLINKS;
    if (!elf_read_sections(fd, &sections))
        return HOOK_LIBRARY;
    if (section_holds(fd, &sections.names, go))
        return HOOK_SYMLINKS;
    if (section_holds(fd, &sections.names, mesh))
        return HOOK_VARIABLES;
    return strings_hold(fd, &sections, sanitizer) ? HOOK_NONE : HOOK_LIBRARY;
}

/* These hand their environment to a program that they load themselves. */
static bool is_emulator(const char *path)
{
    const char *name = basename(path);
    return word_part_is_in(name, strcspn(name, "-.0123456789"), "qemu valgrind wine box proot");
}

/* Anything but a file might block, or act on being opened. A setuid program ignores the library,
 * and what it starts is another user's. */
static int open_program(const char *path)
{
    struct stat status;
    if (is_emulator(path) || stat(path, &status) || !S_ISREG(status.st_mode) ||
        (status.st_mode & (S_ISUID | S_ISGID)))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

enum hook_kind preload_filter_choose(const char *path)
{
    char head[SCRIPT_HEAD_SIZE + 1];
    for (int scripts = 0; scripts <= MOST_NESTED_SCRIPTS; scripts++) {
        int fd = open_program(path);
        if (fd < 0)
            break;
        memset(head, 0, sizeof head);
        bool is_elf = read(fd, head, SCRIPT_HEAD_SIZE) > 0 && !memcmp(head, ELFMAG, SELFMAG);
        /* A file of neither kind is run by sh. */
        enum hook_kind hook = is_elf ? choose_for_elf(fd) : HOOK_LIBRARY;
        close(fd);
        if (strncmp(head, "#!", 2) != 0)
            return hook;
        char *interpreter = head + 2 + strspn(head + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        path = interpreter;
    }
    return HOOK_NONE;
}
