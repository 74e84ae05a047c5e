#include "node/wrapper/build_hooks.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/str.h"
#include "node/host/paths.h"
#include "node/preload/environment.h"
#include "node/preload/preload_filter.h"
#include "node/preload/program_names.h"
#include "node/wrapper/find_program.h"
#include "node/wrapper/lto_make.h"

__asm__(".pushsection .rodata\n"
        ".globl exec_hook_library, exec_hook_library_end\n"
        ".hidden exec_hook_library, exec_hook_library_end\n"
        "exec_hook_library: .incbin \"" EXEC_HOOK_SO "\"\n"
        "exec_hook_library_end:\n"
        ".popsection");
extern const uint8_t exec_hook_library[], exec_hook_library_end[];

/* FNV-1a. It only names files in the user's own directory. */
static uint64_t fingerprint(struct span bytes)
{
    uint64_t hash = UINT64_C(14695981039346656037);
    for (size_t i = 0; i < bytes.size; i++)
        hash = (hash ^ bytes.data[i]) * UINT64_C(1099511628211);
    return hash;
}

static void add_names_in(const char *dir, struct strings *names)
{
    DIR *listing = opendir(dir[0] ? dir : ".");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct program program;
        if ((name_is_compiler(entry->d_name) || name_looks_up_compilers(entry->d_name)) &&
            !strings_contain(names, entry->d_name) && !program_find(entry->d_name, &program))
            strings_add(names, entry->d_name);
    }
    closedir(listing);
}

static void add_name_in(const char *variable, struct strings *names)
{
    struct program program;
    const char *value = getenv(variable);
    char *name = value ? mem_copy_bytes(value, strcspn(value, " ")) : NULL;
    if (name && !strchr(name, '/') && !text_starts_with(name, "mesh") &&
        !strings_contain(names, name) && !program_find(name, &program) && !program.is_ccache)
        strings_add(names, name);
    free(name);
}

static int make_symlinks(const char *dir, const struct strings *names, const char *wrapper,
                         struct err *err)
{
    int status = file_make_dirs(dir, 0700, err);
    for (size_t i = 0; !status && i < names->count; i++) {
        char *path = path_join(dir, names->items[i]);
        if (symlink(wrapper, path) && errno != EEXIST)
            status = err_system(err, "%s", path);
        free(path);
    }
    return status;
}

static void prepend(const char *variable, const char *entry, const char *rest)
{
    char *list = rest ? mem_format("%s:%s", entry, rest) : mem_copy_text(entry);
    setenv(variable, list, 1);
    free(list);
}

/* The directory is named for its contents and never changes: a tool may record these paths, and a
 * symlink must not suggest a compiler that this PATH lacks. */
static int install_symlinks(const char *parent, const char *wrapper, struct err *err)
{
    if (strchr(parent, ':'))
        return err_set(err, "%s cannot be on PATH, since it has a colon", parent);
    struct strings names = {0};
    char *search_path = mem_copy_text(program_search_path());
    for (char *rest = search_path; rest;)
        add_names_in(strsep(&rest, ":"), &names);
    free(search_path);
    strings_add(&names, LTO_MAKE_NAME);
    /* Go runs these by whatever name they have. */
    for (const char *const *variable = (const char *[]){"CC", "CXX", NULL}; *variable; variable++)
        add_name_in(*variable, &names);
    uint64_t id = fingerprint(span_of_text(wrapper));
    for (size_t i = 0; i < names.count; i++)
        id += fingerprint(span_of_text(names.items[i]));
    char *dir = mem_format("%s/wrappers/%016" PRIx64, parent, id);
    int status = make_symlinks(dir, &names, wrapper, err);
    if (!status)
        setenv(ENV_BUILD_SYMLINKS, dir, 1);
    free(dir);
    strings_free(&names);
    return status;
}

static int write_library(const char *path, struct span library)
{
    struct buf present = {0};
    bool is_intact =
        !file_read(path, library.size, &present, NULL) && span_equal(buf_span(&present), library);
    buf_free(&present);
    return is_intact ? 0 : file_replace(path, library, 0600, NULL);
}

/* Declines wherever the loader would complain in every process of the build. */
static bool install_library(const char *parent, const char *wrapper)
{
    struct span library =
        span_of(exec_hook_library, (uintptr_t)exec_hook_library_end - (uintptr_t)exec_hook_library);
    char *dir = path_join(parent, "wrappers");
    char *path = mem_format("%s/exec-hook-%016" PRIx64 ".so", dir, fingerprint(library));
    struct statvfs mount;
    bool is_usable = !strpbrk(path, " :$") && !file_make_dirs(dir, 0700, NULL) &&
                     !statvfs(dir, &mount) && !(mount.f_flag & ST_NOEXEC) &&
                     !write_library(path, library);
    if (is_usable) {
        setenv(ENV_BUILD_PRELOAD, path, 1);
        setenv(ENV_BUILD_WRAPPER, wrapper, 1);
    }
    free(path);
    free(dir);
    return is_usable;
}

void build_hooks_apply(const char *program)
{
    const char *symlinks = getenv(ENV_BUILD_SYMLINKS), *library = getenv(ENV_BUILD_PRELOAD);
    const char *others = getenv("LD_PRELOAD");
    enum hook_kind hook = symlinks || library ? preload_filter_choose(program) : HOOK_NONE;
    /* The library goes last, since a sanitizer's runtime insists on being first. */
    if (hook == HOOK_LIBRARY && library && !access(library, R_OK))
        prepend("LD_PRELOAD", others ? others : library, others ? library : NULL);
    else if (symlinks && (hook == HOOK_LIBRARY || hook == HOOK_SYMLINKS))
        prepend("PATH", symlinks, program_search_path());
}

int build_hooks_install(const char *program, struct err *err)
{
    struct paths dirs;
    char wrapper[LIMIT_PATH];
    if (!program_own_path(wrapper))
        return err_system(err, "/proc/self/exe");
    if (paths_find(&dirs, true, err))
        return -1;
    /* The state directory comes first because it outlives a restart. */
    if (install_symlinks(dirs.state, wrapper, NULL) && install_symlinks(dirs.local, wrapper, err))
        return -1;
    unsetenv(ENV_BUILD_PRELOAD);
    bool has_library = install_library(dirs.state, wrapper) || install_library(dirs.local, wrapper);
    build_hooks_apply(program);
    return has_library ? 0 : err_set(err, "no library can be preloaded from %s", dirs.state);
}

bool build_hooks_apply_to_driver(const char *program)
{
    struct paths dirs;
    char wrapper[LIMIT_PATH];
    enum hook_kind hook = preload_filter_choose(program);
    if (hook != HOOK_LIBRARY && hook != HOOK_SYMLINKS)
        return false;
    paths_forget_foreign_home();
    /* Symlinks take a listing of all of PATH, so a lone compile does without if it can. */
    bool is_installed = getenv(ENV_BUILD_SYMLINKS) ||
                        (hook == HOOK_LIBRARY && program_own_path(wrapper) &&
                         !paths_make_local(&dirs, NULL) && install_library(dirs.local, wrapper));
    if (!is_installed)
        return !build_hooks_install(program, NULL) || getenv(ENV_BUILD_SYMLINKS);
    build_hooks_apply(program);
    return true;
}
