/* The contents and the paths of files. */
#include "base/path.h"
#include "tests/fuzz/fuzz.h"
#include "toolchain/compiler/compiler.h"
#include "toolchain/cross/architecture.h"
#include "toolchain/fs/elf.h"
#include "toolchain/fs/path_iter.h"
#include "toolchain/inputs/include_scan.h"
#include "toolchain/inputs/input_digest.h"
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#define TEXT "\0/lib/ld-linux.so\0libc.so.6\0.rodata\0COLLECT_GCC"

static void seed_elf(struct buf *out)
{
    struct image {
        Elf64_Ehdr header;
        Elf64_Phdr segments[3];
        Elf64_Shdr sections[2];
        Elf64_Dyn dynamic[3];
        char text[sizeof TEXT];
    };
    const size_t text = offsetof(struct image, text);
    struct image image = {
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_type = ET_DYN,
                   .e_machine = EM_X86_64,
                   .e_phoff = offsetof(struct image, segments),
                   .e_phnum = 3,
                   .e_phentsize = sizeof(Elf64_Phdr),
                   .e_shoff = offsetof(struct image, sections),
                   .e_shnum = 2,
                   .e_shentsize = sizeof(Elf64_Shdr)},
        .segments = {{PT_INTERP, .p_offset = text + 1, .p_filesz = 17},
                     {PT_LOAD, .p_filesz = sizeof image},
                     {PT_DYNAMIC, .p_offset = offsetof(struct image, dynamic),
                      .p_filesz = sizeof image.dynamic}},
        .sections = {{.sh_type = SHT_STRTAB, .sh_offset = text, .sh_size = sizeof TEXT},
                     {28, SHT_PROGBITS, SHF_ALLOC, .sh_offset = text, .sh_size = sizeof TEXT}},
        .dynamic = {{DT_STRTAB, {text}}, {DT_NEEDED, {18}}},
        .text = TEXT};
    buf_append(out, &image, sizeof image);
}

static bool run_elf(struct span input, struct buf *again)
{
    char loader[LIMIT_PATH];
    struct strings libraries = {0};
    struct compiler_cache cache = {0};
    const char *path = fuzz_file("program", input);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_accepted = elf_is_program(fd);
    if (elf_interpreter(fd, loader))
        assert(strlen(loader) < sizeof loader);
    elf_libraries(fd, &libraries);
    elf_is_native(fd);
    elf_find_section(fd, ".rodata", &(uint64_t){0}, &(uint64_t){0});
    is_accepted &= libraries.count > 0;
    assert(architecture_of(path) < ARCHITECTURE_COUNT);
    compiler_identify(&cache, path);
    compiler_cache_free(&cache);
    strings_free(&libraries);
    close(fd);
    return is_accepted;
}

static bool run_source(struct span input, struct buf *again)
{
    struct strings names = {0};
    include_scan(input, &names);
    input_digest_flags(input);
    bool has_names = names.count;
    for (size_t i = 0; i < names.count; i++)
        assert(names.items[i][0] == '"' || names.items[i][0] == '<');
    strings_free(&names);
    return has_names;
}

/* A path, then a line with the target of every component that starts with 'l'. */
static bool run_walk(struct span input, struct buf *again)
{
    struct path_iter iter;
    char *path = fuzz_text(fuzz_cut(&input, '\n')), *target = fuzz_text(input);
    path_iter_start(&iter, path);
    while (path_iter_next(&iter)) {
        assert(iter.name[0] && !strchr(iter.name, '/') && strcmp(iter.name, ".") != 0);
        if (iter.name[0] == 'l' && !path_iter_follow(&iter, target))
            break;
        assert(iter.hops <= LIMIT_SYMLINK_HOPS);
    }
    char *parent = path_parent(path), *joined = path_join(parent, path_name(path));
    if (path_is_clean(path))
        assert(path_is_clean(parent) && path_is_within(path, parent) && !strcmp(joined, path));
    free(joined);
    free(parent);
    free(path);
    free(target);
    return !iter.error;
}

const struct parser fuzz_files[] = {
    {"elf", run_elf, .seed = seed_elf},
    {"source", run_source,
     .sample = "#include \"a.h\"\n # include_next <b.h>\n#pragma GCC dependency \"c\"\n__DATE__"},
    {"walk", run_walk, .sample = "/usr/link/.//b/../c/\n../d/"},
    {0},
};
