#include "toolchain/inputs/prefetch_toolchain.h"

#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/fs/elf.h"

#define MOST_PATHS 200

static const char *const always[] = {
    "/etc/ld.so.preload",         "/etc/ld.so.cache",   "/tmp",
    "/usr/include/stdc-predef.h", "/usr/local/include",
};

static const char *const for_locale[] = {
    "/usr/share/locale/locale.alias",
    "/usr/share/locale/C.UTF-8",
    "/usr/lib/locale/C.UTF-8",
    "/usr/lib/locale/C.utf8/LC_CTYPE",
    "/usr/lib/locale/C.utf8/LC_MESSAGES/SYS_LC_MESSAGES",
    "/usr/lib/locale/locale-archive",
};

/* Beside gcc's passes. */
static const char *const for_links[] = {
    "collect2", "liblto_plugin.so", "crtbeginS.o", "crtendS.o", "libgcc.a", "libgcc_s.so",
};

/* Takes `path`. False if it is there already. */
static bool add(struct strings *paths, char *path)
{
    bool is_new = path[0] == '/' && paths->count < MOST_PATHS && !strings_contain(paths, path);
    if (is_new)
        strings_add(paths, path);
    free(path);
    return is_new;
}

/* Libraries are looked for beside the loader, where distributions keep most. */
static void add_program(struct strings *paths, const char *path, const char *libraries)
{
    char loader[LIMIT_PATH], real[LIMIT_PATH];
    struct strings needed = {0};
    char *dir = NULL;
    int fd = add(paths, mem_copy_text(path)) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0)
        return;
    if (!libraries && elf_interpreter(fd, loader) && realpath(loader, real)) {
        add(paths, mem_copy_text(loader));
        libraries = dir = path_parent(real);
        add(paths, path_join(dir, "gconv/gconv-modules.cache"));
    }
    elf_libraries(fd, &needed);
    close(fd);
    for (size_t i = 0; libraries && i < needed.count; i++) {
        char *library = path_join(libraries, needed.items[i]);
        add_program(paths, library, libraries);
        free(library);
    }
    strings_free(&needed);
    free(dir);
}

/* Every place where it is tried, up to the first that has it. */
static void add_search(struct strings *paths, const char *dirs, const char *name)
{
    for (bool is_found = false; dirs && *dirs && !is_found; dirs += strspn(dirs, ":")) {
        int length = (int)strcspn(dirs, ":");
        char *path = mem_format("%.*s/%s", length, dirs, name);
        is_found = !access(path, X_OK);
        add_program(paths, path, NULL);
        free(path);
        dirs += length;
    }
}

/* `pass` is PREFIX/lib/gcc/TARGET/VERSION/cc1, or the like. */
static void add_gcc_pass(struct strings *paths, const char *prefix, const char *driver,
                         const char *pass, const struct plan *plan, bool is_only)
{
    char *dir = path_parent(pass), *above = path_parent(dir);
    const char *version = path_name(dir), *target = path_name(above);
    if (is_only || (text_starts_with(driver, target) && text_ends_with(driver, version))) {
        if (plan->sources.count)
            add_program(paths, pass, NULL);
        for (size_t i = 0; plan->product == PRODUCT_LINK && i < COUNT_OF(for_links); i++)
            add(paths, path_join(dir, for_links[i]));
        add(paths, path_join(dir, "lto-wrapper"));
        add(paths, path_join(dir, "include/stdc-predef.h"));
        add(paths, path_join(above, "specs"));
        add(paths, mem_format("%s/%s/lib", prefix, target));
        add(paths, mem_format("%s/lib/%s/%s", prefix, target, version));
        add(paths, mem_format("/usr/local/include/%s", target));
        add(paths, mem_format("/usr/include/%s/stdc-predef.h", target));
        if (text_ends_with(pass, "plus")) {
            add(paths, mem_format("%s/include/c++/%s/backward", prefix, version));
            add(paths, mem_format("%s/include/%s/c++/%s", prefix, target, version));
        }
    }
    free(above);
    free(dir);
}

static void add_gcc(struct strings *paths, const char *driver, const struct plan *plan)
{
    glob_t passes;
    char *dir = path_parent(driver), *prefix = path_parent(dir);
    char *pattern = mem_format("%s/{lib,libexec}/{gcc,gcc-cross}/*/*/%s", prefix,
                               plan->product == PRODUCT_PARTITION ? "lto1"
                               : plan->is_fortran                 ? "f951"
                               : plan->is_cxx                     ? "cc1plus"
                                                                  : "cc1");
    if (!glob(pattern, GLOB_BRACE, NULL, &passes))
        for (size_t i = 0; i < passes.gl_pathc; i++)
            add_gcc_pass(paths, prefix, path_name(driver), passes.gl_pathv[i], plan,
                         passes.gl_pathc == 1);
    globfree(&passes);
    free(pattern);
    free(prefix);
    free(dir);
}

void prefetch_toolchain_guess(const char *program, const struct plan *plan, struct strings *paths)
{
    const struct strings *env = &plan->env;
    char driver[LIMIT_PATH];
    if (!realpath(program, driver))
        return;
    for (size_t i = 0; i < COUNT_OF(always); i++)
        strings_add(paths, always[i]);
    add_program(paths, driver, NULL);
    add_search(paths, strings_value(env, "PATH"), path_name(program));
    if (plan->product == PRODUCT_LINK) {
        char *linker = mem_format("ld%s%s", plan->link.linker[0] ? "." : "", plan->link.linker);
        add_search(paths, strings_value(env, "PATH"), linker);
        free(linker);
    }
    if (strstr(path_name(driver), "clang") || plan->family == COMPILER_RUSTC)
        return;
    for (size_t i = 0;
         (strings_value(env, "LANG") || strings_value(env, "LC_ALL")) && i < COUNT_OF(for_locale);
         i++)
        strings_add(paths, for_locale[i]);
    add_search(paths, strings_value(env, "PATH"), "as");
    add_gcc(paths, driver, plan);
}
