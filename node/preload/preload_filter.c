#include "node/preload/preload_filter.h"

#include <fcntl.h>
#include <link.h>
#include <stddef.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/word_list.h"

/* Both are the kernel's. */
#define SCRIPT_HEAD_SIZE 256
#define MOST_NESTED_SCRIPTS 4

#define MOST_HEADERS 64
#define LONGEST_MARK 32

static bool read_at(int fd, void *out, size_t size, ElfW(Off) offset)
{
    return pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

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

static bool has_our_loader(int fd, const ElfW(Ehdr) * header)
{
    ElfW(Phdr) segments[MOST_HEADERS];
    char loader[SCRIPT_HEAD_SIZE] = "";
    if (header->e_phentsize != sizeof *segments || header->e_phnum > MOST_HEADERS ||
        !read_at(fd, segments, header->e_phnum * sizeof *segments, header->e_phoff))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++)
        if (segments[i].p_type == PT_INTERP && segments[i].p_filesz < sizeof loader)
            return read_at(fd, loader, segments[i].p_filesz, segments[i].p_offset) &&
                   !strcmp(loader, own_loader());
    return false;
}

/* `marks` ends with NULL. */
static bool section_holds(int fd, const ElfW(Shdr) * section, const char *const *marks)
{
    char piece[4096];
    for (size_t at = 0; at < section->sh_size; at += sizeof piece - LONGEST_MARK) {
        size_t size = section->sh_size - at < sizeof piece ? section->sh_size - at : sizeof piece;
        if (!read_at(fd, piece, size, section->sh_offset + at))
            return false;
        for (const char *const *mark = marks; *mark; mark++)
            if (memmem(piece, size, *mark, strlen(*mark)))
                return true;
    }
    return false;
}

static enum hook_kind choose_for_elf(int fd, const ElfW(Ehdr) * header)
{
    static const char *const go[] = {".go.buildinfo", ".note.go.buildid", NULL};
    static const char *const mesh[] = {".note.mesh", NULL};
    /* A sanitizer's runtime refuses to start behind another library. */
    static const char *const sanitizer[] = {"san_init", "san.so", "libclang_rt.", NULL};
    if (!has_our_loader(fd, header))
        return HOOK_SYMLINKS;

    ElfW(Shdr) sections[MOST_HEADERS], names;
    size_t count = header->e_shnum < MOST_HEADERS ? header->e_shnum : MOST_HEADERS;
    if (!count || !read_at(fd, sections, count * sizeof *sections, header->e_shoff) ||
        !read_at(fd, &names, sizeof names, header->e_shoff + header->e_shstrndx * sizeof names))
        return HOOK_LIBRARY;
    if (section_holds(fd, &names, go))
        return HOOK_SYMLINKS;
    if (section_holds(fd, &names, mesh))
        return HOOK_NONE;
    for (size_t i = 0; i < count; i++)
        if (sections[i].sh_type == SHT_STRTAB && (sections[i].sh_flags & SHF_ALLOC) &&
            section_holds(fd, &sections[i], sanitizer))
            return HOOK_NONE;
    return HOOK_LIBRARY;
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
    union {
        ElfW(Ehdr) elf;
        char text[SCRIPT_HEAD_SIZE + 1];
    } head;
    for (int scripts = 0; scripts <= MOST_NESTED_SCRIPTS; scripts++) {
        int fd = open_program(path);
        if (fd < 0)
            break;
        memset(&head, 0, sizeof head);
        bool is_elf = read(fd, &head, SCRIPT_HEAD_SIZE) > 0 && !memcmp(&head, ELFMAG, SELFMAG);
        /* A file of neither kind is run by sh. */
        enum hook_kind hook = is_elf ? choose_for_elf(fd, &head.elf) : HOOK_LIBRARY;
        close(fd);
        if (strncmp(head.text, "#!", 2) != 0)
            return hook;
        char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        path = interpreter;
    }
    return HOOK_NONE;
}
