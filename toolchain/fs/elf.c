#include "toolchain/fs/elf.h"

#include <string.h>
#include <unistd.h>

#include "base/mem.h"

#define MOST_SEGMENTS 64
#define MOST_DYNAMIC_ENTRIES 96

/* The linker puts this at the program's own header. */
extern const ElfW(Ehdr) __ehdr_start; /* NOLINT(*-reserved-identifier,cert-dcl*) */

static bool read_at(int fd, void *out, size_t size, uint64_t offset)
{
    return pread(fd, out, size, (off_t)offset) == (ssize_t)size;
}

bool elf_read_target(int fd, struct elf_target *out)
{
    Elf32_Ehdr header; /* these fields lie at the same places in both classes */
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    *out = (struct elf_target){header.e_machine, header.e_ident[EI_CLASS], header.e_ident[EI_DATA]};
    return true;
}

struct elf_target elf_own_target(void)
{
    const unsigned char *ident = __ehdr_start.e_ident;
    return (struct elf_target){__ehdr_start.e_machine, ident[EI_CLASS], ident[EI_DATA]};
}

bool elf_is_native(int fd)
{
    struct elf_target theirs, ours = elf_own_target();
    return elf_read_target(fd, &theirs) && !memcmp(&theirs, &ours, sizeof ours);
}

static bool is_program_header(const Elf64_Ehdr *header)
{
    return !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
           (header->e_type == ET_EXEC || header->e_type == ET_DYN);
}

/* Both classes, in this machine's byte order, read into the 64-bit structures. */
static bool read_header(int fd, Elf64_Ehdr *header)
{
    if (!read_at(fd, header, sizeof *header, 0) || !is_program_header(header))
        return false;
    if (header->e_ident[EI_CLASS] == ELFCLASS32) {
        Elf32_Ehdr narrow;
        memcpy(&narrow, header, sizeof narrow);
        header->e_phoff = narrow.e_phoff;
        header->e_phnum = narrow.e_phnum;
    }
    return header->e_phoff < LIMIT_FILE;
}

bool elf_starts_program(struct span start)
{
    Elf64_Ehdr header;
    if (start.size < sizeof header)
        return false;
    memcpy(&header, start.data, sizeof header);
    return is_program_header(&header);
}

static bool read_segment(int fd, const Elf64_Ehdr *header, size_t index, Elf64_Phdr *segment)
{
    bool is_narrow = header->e_ident[EI_CLASS] == ELFCLASS32;
    size_t size = is_narrow ? sizeof(Elf32_Phdr) : sizeof(Elf64_Phdr);
    if (index >= MIN_OF(header->e_phnum, MOST_SEGMENTS) ||
        !read_at(fd, segment, size, header->e_phoff + index * size))
        return false;
    if (is_narrow) {
        Elf32_Phdr narrow;
        memcpy(&narrow, segment, sizeof narrow);
        *segment = (Elf64_Phdr){.p_type = narrow.p_type,
                                .p_offset = narrow.p_offset,
                                .p_vaddr = narrow.p_vaddr,
                                .p_filesz = narrow.p_filesz};
    }
    return true;
}

static bool read_text(int fd, uint64_t offset, char out[LIMIT_PATH])
{
    ssize_t got = offset < LIMIT_FILE ? pread(fd, out, LIMIT_PATH, (off_t)offset) : -1;
    return got > 0 && out[0] && memchr(out, '\0', (size_t)got);
}

bool elf_is_program(int fd)
{
    Elf64_Ehdr header;
    return read_header(fd, &header);
}

bool elf_interpreter(int fd, char out[LIMIT_PATH])
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    if (!read_header(fd, &header))
        return false;
    for (size_t i = 0; read_segment(fd, &header, i, &segment); i++)
        if (segment.p_type == PT_INTERP)
            return read_text(fd, segment.p_offset, out);
    return false;
}

static uint64_t offset_of_address(int fd, const Elf64_Ehdr *header, uint64_t address)
{
    Elf64_Phdr segment;
    for (size_t i = 0; read_segment(fd, header, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return segment.p_offset + (address - segment.p_vaddr);
    return LIMIT_FILE;
}

static void add_dynamic_texts(int fd, int64_t tag, struct strings *names)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment = {0};
    Elf64_Dyn entries[MOST_DYNAMIC_ENTRIES] = {0};
    char name[LIMIT_PATH];
    if (!read_header(fd, &header) || header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    for (size_t i = 0; segment.p_type != PT_DYNAMIC; i++)
        if (!read_segment(fd, &header, i, &segment))
            return;
    if (segment.p_offset >= LIMIT_FILE ||
        pread(fd, entries, MIN_OF(segment.p_filesz, sizeof entries), (off_t)segment.p_offset) < 0)
        return;
    uint64_t texts = LIMIT_FILE;
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (entries[i].d_tag == DT_STRTAB)
            texts = offset_of_address(fd, &header, entries[i].d_un.d_ptr);
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        if (entries[i].d_tag == tag && read_text(fd, texts + entries[i].d_un.d_val, name))
            strings_add(names, name);
}

void elf_libraries(int fd, struct strings *names)
{
    add_dynamic_texts(fd, DT_NEEDED, names);
}

void elf_run_paths(int fd, struct strings *lists)
{
    add_dynamic_texts(fd, DT_RPATH, lists);
    add_dynamic_texts(fd, DT_RUNPATH, lists);
}

bool elf_read_sections(int fd, struct elf_sections *out)
{
    ElfW(Ehdr) header;
    size_t size = sizeof out->names;
    if (!read_at(fd, &header, sizeof header, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != elf_own_target().class)
        return false;
    out->count = MIN_OF(header.e_shnum, ELF_MOST_SECTIONS);
    return out->count && read_at(fd, out->items, out->count * size, header.e_shoff) &&
           read_at(fd, &out->names, size, header.e_shoff + header.e_shstrndx * size);
}

bool elf_find_section(int fd, const char *name, uint64_t *offset, uint64_t *size)
{
    struct elf_sections sections;
    char found[LIMIT_PATH];
    if (!elf_read_sections(fd, &sections))
        return false;
    for (size_t i = 0; i < sections.count; i++) {
        const ElfW(Shdr) *section = &sections.items[i];
        if (read_text(fd, sections.names.sh_offset + section->sh_name, found) &&
            !strcmp(found, name)) {
            *offset = section->sh_offset;
            *size = section->sh_size;
            return true;
        }
    }
    return false;
}
