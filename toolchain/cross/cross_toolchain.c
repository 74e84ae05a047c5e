#include "toolchain/cross/cross_toolchain.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/cross/architecture.h"
#include "toolchain/fs/elf.h"
#include "toolchain/policy/access_policy.h"

#define MOST_FILES 64
/* Programs are started through their loader, since the path that they name for it is the origin's
 * to fill. */
#define LOADER "ld.so"
#define DRIVER "driver"
#define EMULATOR "qemu"

void cross_toolchain_name(const struct cross_spec *spec, char out[LIMIT_NAME])
{
    if (spec->method == CROSS_EMULATOR)
        text_format(out, LIMIT_NAME, "qemu-%s-static", architecture_name(spec->architecture));
    else if (spec->family == COMPILER_CLANG)
        text_format(out, LIMIT_NAME, "clang-%u", spec->major);
    else
        text_format(out, LIMIT_NAME, "%s-%s-%u", spec->target, spec->is_cxx ? "g++" : "gcc",
                    spec->major);
}

/* Frees `path`. */
static bool add(struct cross_toolchain *toolchain, const char *name, char *path)
{
    struct stat status;
    char *real = realpath(path, NULL);
    bool is_fit = real && toolchain->names.count < MOST_FILES && !lstat(real, &status) &&
                  S_ISREG(status.st_mode) && access_is_public(real, &status);
    if (is_fit) {
        strings_add(&toolchain->names, name);
        strings_add(&toolchain->paths, real);
    }
    free(real);
    free(path);
    return is_fit;
}

static bool add_pass(struct cross_toolchain *toolchain, const struct cross_spec *spec)
{
    static const char *const dirs[] = {"lib/gcc-cross", "libexec/gcc-cross", "lib/gcc",
                                       "libexec/gcc"};
    const char *name = spec->is_cxx ? "cc1plus" : "cc1";
    for (size_t i = 0; i < COUNT_OF(dirs); i++)
        if (add(toolchain, name,
                mem_format("/usr/%s/%s/%u/%s", dirs[i], spec->target, spec->major, name)))
            return true;
    return false;
}

/* Drivers differ in the name by which they call it. */
static bool add_assembler(struct cross_toolchain *toolchain, const struct cross_spec *spec)
{
    char name[sizeof spec->target + sizeof "-as"];
    text_format(name, sizeof name, "%s-as", spec->target);
    return add(toolchain, "as", path_join("/usr/bin", name)) &&
           add(toolchain, name, path_join("/usr/bin", name));
}

static void read_needs(const char *program, char loader[LIMIT_PATH], struct strings *libraries)
{
    int fd = open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || !elf_interpreter(fd, loader))
        loader[0] = '\0';
    if (fd < 0)
        return;
    elf_libraries(fd, libraries);
    close(fd);
}

/* They are looked for beside the loader, where distributions keep them. */
static int add_libraries(struct cross_toolchain *toolchain, struct err *err)
{
    char loader[LIMIT_PATH];
    struct strings needed = {0};
    read_needs(toolchain->paths.items[0], loader, &needed);
    int status =
        add(toolchain, LOADER, mem_copy_text(loader)) ? 0 : err_set(err, "it has no loader");
    char *dir = path_parent(toolchain->paths.items[toolchain->paths.count - 1]);
    for (size_t i = 1, done = 0; !status && i < toolchain->paths.count; i++) {
        read_needs(toolchain->paths.items[i], loader, &needed);
        for (; !status && done < needed.count; done++) {
            const char *name = needed.items[done];
            if (!strings_contain(&toolchain->names, name) &&
                (strchr(name, '/') || !add(toolchain, name, path_join(dir, name))))
                status = err_set(err, "%s is not among the system's libraries", name);
        }
    }
    strings_free(&needed);
    free(dir);
    return status;
}

int cross_toolchain_find(const struct cross_spec *spec, struct cross_toolchain *toolchain,
                         struct err *err)
{
    char title[LIMIT_NAME];
    bool is_emulator = spec->method == CROSS_EMULATOR;
    *toolchain = (struct cross_toolchain){0};
    cross_toolchain_name(spec, title);
    bool is_installed =
        add(toolchain, is_emulator ? EMULATOR : DRIVER, path_join("/usr/bin", title));
    if (is_installed && !is_emulator && spec->family == COMPILER_GCC)
        is_installed = add_pass(toolchain, spec) && add_assembler(toolchain, spec);
    if (!is_installed)
        return err_set(err, "%s is not installed", title);
    if (!is_emulator && add_libraries(toolchain, err))
        return err_wrap(err, "%s", title);
    return 0;
}

void cross_toolchain_free(struct cross_toolchain *toolchain)
{
    strings_free(&toolchain->names);
    strings_free(&toolchain->paths);
}

static void add_pair(struct strings *argv, const char *option, char *value)
{
    strings_add(argv, option);
    strings_adopt(argv, value);
}

static void begin_emulated(const struct cross_spec *spec, const char *prefix,
                           const struct task *task, struct strings *argv)
{
    strings_adopt(argv, mem_format("%s/bin/" EMULATOR, prefix));
    add_pair(argv, "-0", mem_copy_text(task->argv.items[0]));
    strings_add(argv, task->program);
    if (spec->family != COMPILER_GCC)
        return;
    add_pair(argv, "-wrapper", mem_copy_text(argv->items[0]));
    /* qemu does not search PATH. */
    if (spec->assembler_dir[0])
        add_pair(argv, "-B", mem_format("%s/", spec->assembler_dir));
}

static void begin_cross(const struct cross_spec *spec, const char *prefix, const struct task *task,
                        struct strings *argv)
{
    strings_adopt(argv, mem_format("%s/bin/" LOADER, prefix));
    add_pair(argv, "--library-path", mem_format("%s/bin", prefix));
    /* The driver signs its messages with this name, and looks for its own files from there. */
    add_pair(argv, "--argv0", mem_format("%s/bin/%s", prefix, path_name(task->argv.items[0])));
    strings_adopt(argv, mem_format("%s/bin/" DRIVER, prefix));
    if (spec->family == COMPILER_GCC) {
        add_pair(argv, "-wrapper",
                 mem_format("%s/bin/" LOADER ",--library-path,%s/bin", prefix, prefix));
        add_pair(argv, "-B", mem_format("%s/bin/", prefix));
        /* This leaves it no directories of its own. -nostdinc would also lose stdc-predef.h. */
        add_pair(argv, "-isysroot", mem_copy_text(prefix));
    } else {
        add_pair(argv, "-target", mem_copy_text(spec->target));
        strings_add(argv, "-no-canonical-prefixes");
        strings_add(argv, "-nostdinc");
    }
    /* First among the -idirafter directories is just where the built-in ones are searched. */
    for (size_t i = 0; !strings_contain(&task->argv, "-nostdinc") && i < spec->includes.count; i++)
        add_pair(argv, "-idirafter", mem_copy_text(spec->includes.items[i]));
}

void cross_toolchain_rewrite(const struct cross_spec *spec, const char *prefix, struct task *task)
{
    struct strings argv = {0};
    (spec->method == CROSS_EMULATOR ? begin_emulated : begin_cross)(spec, prefix, task, &argv);
    /* -wrapper reaches only the first program of a pipe. */
    for (size_t i = 1; i < task->argv.count; i++)
        if (strcmp(task->argv.items[i], "-pipe") != 0)
            strings_add(&argv, task->argv.items[i]);
    strings_free(&task->argv);
    free(task->program);
    task->argv = argv;
    task->program = mem_copy_text(argv.items[0]);
}
