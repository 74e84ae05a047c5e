/* Recognising gcc, clang and clang-tidy by the strings in them. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "toolchain/compiler/gcc.h"
#include "toolchain/fs/elf.h"

#define CHUNK (256 * KIB)
#define MOST_SCANNED (512 * MIB)
#define FIRST_CLANG_WITH_FILE_PREFIX_MAP 10
#define FIRST_CLANG_WITH_SOURCE_DATE_EPOCH 16

/* The part of a program that holds its string constants. */
struct driver_strings {
    int fd;
    uint64_t start, size;
};

/* Reads rather than maps: a file that shrinks meanwhile must not kill the node. */
static bool contains(const struct driver_strings *constants, const char *text, size_t length)
{
    char *chunk = mem_resize(NULL, CHUNK + length, 1);
    bool found = false;
    for (uint64_t done = 0; !found && done < MIN_OF(constants->size, MOST_SCANNED); done += CHUNK) {
        ssize_t got = pread(constants->fd, chunk, CHUNK + length, (off_t)(constants->start + done));
        if (got <= 0)
            break;
        found = memmem(chunk, (size_t)got, text, length) != NULL;
    }
    free(chunk);
    return found;
}

static bool mentions(const struct driver_strings *constants, const char *text)
{
    return contains(constants, text, strlen(text));
}

/* gcc records how it was configured, which names options and variables of the compiler that built
 * it. There a value follows the name. */
static bool has_name(const struct driver_strings *constants, const char *name)
{
    return contains(constants, name, strlen(name) + 1);
}

static bool is_loaded_by_glibc(int fd)
{
    char loader[LIMIT_PATH];
    return elf_interpreter(fd, loader) &&
           (strstr(loader, "/ld-linux") || strstr(loader, "/ld64.so"));
}

static enum compiler_family family_of(const struct driver_strings *constants)
{
    enum compiler_family family = COMPILER_UNKNOWN;
    /* gcc's built-in specs are data. Its variables' names may be inlined, in pieces. */
    if (mentions(constants, "%(cc1_options)") && mentions(constants, "dumpspecs"))
        family = COMPILER_GCC;
    else if (has_name(constants, "line-filter") && has_name(constants, "export-fixes"))
        family = COMPILER_CLANG_TIDY;
    else if (mentions(constants, "CCC_OVERRIDE_OPTIONS") && mentions(constants, "-cc1"))
        family = COMPILER_CLANG;
    /* Wrappers know the drivers' words too. This rules out ccache, sccache and, since the very
     * string is here, mesh. */
    return family != COMPILER_UNKNOWN && mentions(constants, "CCACHE_") ? COMPILER_UNKNOWN : family;
}

/* A distribution's clang is a small driver. Its code is in a library that is named for the release,
 * such as libclang-cpp.so.16. Returns 0 if there is no such library. */
static unsigned long clang_library_version(int fd)
{
    struct strings needed = {0};
    unsigned long version = 0;
    elf_libraries(fd, &needed);
    for (size_t i = 0; !version && i < needed.count; i++) {
        const char *suffix = strstr(needed.items[i], ".so.");
        char *end;
        if (!suffix || !text_starts_with(needed.items[i], "libclang"))
            continue;
        version = strtoul(suffix + strlen(".so."), &end, 10);
        /* A snapshot, such as 16git, may have only what the release before it had. */
        version -= version && strstr(end, "git");
    }
    strings_free(&needed);
    return version;
}

static void find_features(const struct driver_strings *constants, struct compiler *compiler)
{
    unsigned long version =
        compiler->family == COMPILER_CLANG ? clang_library_version(constants->fd) : 0;
    compiler->obeys_source_date_epoch =
        version >= FIRST_CLANG_WITH_SOURCE_DATE_EPOCH || has_name(constants, "SOURCE_DATE_EPOCH");
    compiler->has_file_prefix_map =
        version >= FIRST_CLANG_WITH_FILE_PREFIX_MAP || has_name(constants, "ffile-prefix-map=");
}

bool gcc_identify(int fd, struct compiler *compiler)
{
    struct driver_strings constants = {.fd = fd, .size = MOST_SCANNED};
    struct elf_target target;
    if (!elf_read_target(fd, &target))
        return false;
    /* Most of a static clang is code, which need not be searched. */
    elf_find_section(fd, ".rodata", &constants.start, &constants.size);
    compiler->uses_glibc = target.class == elf_own_target().class && is_loaded_by_glibc(fd);
    compiler->family = family_of(&constants);
    /* mesh holds both strings. */
    if (compiler->family == COMPILER_UNKNOWN)
        compiler->is_clang_scanner = mentions(&constants, "preprocess-dependency-directives") &&
                                     !mentions(&constants, "CCACHE_");
    else
        find_features(&constants, compiler);
    if (compiler->family == COMPILER_GCC) {
        compiler->names_temps_after_output = mentions(&constants, "dumpbase-ext");
        compiler->defaults_to_native_cpu = mentions(&constants, "--with-arch=native") ||
                                           mentions(&constants, "--with-cpu=native") ||
                                           mentions(&constants, "--with-tune=native");
    }
    return compiler->family != COMPILER_UNKNOWN || compiler->is_clang_scanner;
}
