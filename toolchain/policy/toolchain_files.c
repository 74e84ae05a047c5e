#include "toolchain/policy/toolchain_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/word_list.h"
#include "toolchain/fs/elf.h"
#include "toolchain/policy/access_rules.h"
#include "toolchain/policy/language.h"

#define TRUSTED_MS 1000
/* A search is trusted for this many times what it took, if that is longer. */
#define TRUSTED_PER_SPENT 20
/* The node does nothing else meanwhile. */
#define MOST_PROGRAMS 400
#define MOST_ENTRIES 50000
#define MOST_DEPTH 16
#define LARGEST_GCC_DRIVER (16 * MIB)

#define GCC_DIRS "{lib,lib64,libexec}/{gcc,gcc-cross}"
#define PASSES "{cc1*,f951,lto1,lto-wrapper,collect2,liblto_plugin.so}"

static const char *const tools[] = {"as",      "objcopy", "ld",     "ld.bfd",
                                    "ld.gold", "ld.lld",  "ld.mold"};

struct toolchain_scan {
    struct hashmap found, walked; /* clean paths without symlinks */
    struct hashmap compilers; /* of those found, the drivers, their passes and what these load */
    size_t programs, entries;
    bool has_reached_tools, has_followed_symlinks;
};

/* False if it was there already. */
static bool add(struct hashmap *set, const char *path)
{
    return !hashmap_put(set, span_of_text(path), set);
}

static void add_all(struct strings *to, const struct strings *from)
{
    for (size_t i = 0; i < from->count; i++)
        strings_add(to, from->items[i]);
}

/* Adds the absolute directories of a list such as PATH. `origin` stands for $ORIGIN. */
static void add_dirs(struct strings *dirs, const char *list, const char *origin)
{
    char *copy = mem_copy_text(list);
    for (char *rest = copy, *dir; (dir = strsep(&rest, ":"));) {
        if (dir[0] == '/')
            strings_add(dirs, dir);
        else if (origin && word_is_in(dir, "$ORIGIN* ${ORIGIN}*"))
            strings_adopt(dirs, mem_format("%s%s", origin,
                                           dir + strlen(dir[1] == '{' ? "${ORIGIN}" : "$ORIGIN")));
    }
    free(copy);
}

static int open_program(const char *real)
{
    struct stat status;
    int fd = !stat(real, &status) && S_ISREG(status.st_mode)
                 ? open(real, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                 : -1;
    if (fd < 0 || elf_is_program(fd))
        return fd;
    close(fd);
    return -1;
}

static void add_program(struct toolchain_scan *scan, const char *path, const struct strings *dirs);

static void add_program_in(struct toolchain_scan *scan, const char *dir, const char *name,
                           const struct strings *dirs)
{
    char *path = path_join(dir, name);
    add_program(scan, path, dirs);
    free(path);
}

/* A C library in a prefix of its own has its libraries beside the loader, and its own cache. */
static void add_loader(struct toolchain_scan *scan, const char *loader, struct strings *dirs)
{
    char real[LIMIT_PATH], cache[LIMIT_PATH];
    if (!realpath(loader, real) || access_is_system_path(real))
        return;
    add_program(scan, real, dirs);
    char *dir = path_parent(real), *spelled = path_join(dir, "../etc/ld.so.cache");
    if (realpath(spelled, cache) && text_ends_with(cache, "/ld.so.cache"))
        add(&scan->found, cache);
    strings_adopt(dirs, dir);
    free(spelled);
}

/* With all that it loads. `dirs` are those that its loader searches already. */
static void add_program(struct toolchain_scan *scan, const char *path, const struct strings *dirs)
{
    char real[LIMIT_PATH], loader[LIMIT_PATH];
    int fd = scan->programs < MOST_PROGRAMS && realpath(path, real) ? open_program(real) : -1;
    if (fd < 0 || !add(&scan->found, real)) {
        file_close(fd);
        return;
    }
    scan->programs++;
    if (!scan->has_reached_tools)
        add(&scan->compilers, real);
    struct strings needed = {0}, run_paths = {0}, searched = {0};
    bool has_loader = elf_interpreter(fd, loader);
    elf_libraries(fd, &needed);
    elf_run_paths(fd, &run_paths);
    close(fd);
    /* For a library, $ORIGIN is where it was found, even if that was a symlink. */
    char *origin = path_parent(has_loader ? real : path);
    for (size_t i = 0; i < run_paths.count; i++)
        add_dirs(&searched, run_paths.items[i], origin);
    add_all(&searched, dirs);
    if (has_loader)
        add_loader(scan, loader, &searched);
    for (size_t i = 0; i < needed.count; i++)
        for (size_t dir = 0; dir < searched.count; dir++)
            add_program_in(scan, searched.items[dir], needed.items[i], &searched);
    free(origin);
    strings_free(&searched);
    strings_free(&run_paths);
    strings_free(&needed);
}

static void expand(const char *prefix, const char *pattern, struct strings *paths)
{
    struct buf whole = {0};
    glob_t matches;
    for (const char *at = prefix; *at; at++)
        buf_printf(&whole, "%s%c", strchr("\\*?[]{},", *at) ? "\\" : "", *at);
    buf_printf(&whole, "/%s", pattern);
    if (!glob(buf_text(&whole), GLOB_BRACE, NULL, &matches))
        for (size_t i = 0; i < matches.gl_pathc; i++)
            strings_add(paths, matches.gl_pathv[i]);
    globfree(&matches);
    buf_free(&whole);
}

/* PREFIX/TARGET, for each target that gcc has passes for. */
static void find_target_dirs(const char *prefix, struct strings *dirs)
{
    struct strings targets = {0};
    expand(prefix, GCC_DIRS "/*", &targets);
    for (size_t i = 0; i < targets.count; i++)
        strings_adopt(dirs, path_join(prefix, path_name(targets.items[i])));
    strings_free(&targets);
}

/* A compiler tries its target's name before a tool's, too. Only the first along PATH can run. */
static void find_tools(const struct toolchain_files *files, const char *driver,
                       const struct strings *own_dirs, struct strings *programs)
{
    struct strings search_path = {0};
    const char *driver_name = path_name(driver), *end = strrchr(driver_name, '-');
    if (end && end[1] >= '0' && end[1] <= '9')
        end = memrchr(driver_name, '-', (size_t)(end - driver_name));
    add_dirs(&search_path, files->search_path ? files->search_path : "", NULL);
    for (size_t i = 0; i < COUNT_OF(tools) * (end ? 2 : 1); i++) {
        int length = i < COUNT_OF(tools) ? 0 : (int)(end + 1 - driver_name);
        char *name = mem_format("%.*s%s", length, driver_name, tools[i % COUNT_OF(tools)]);
        for (size_t dir = 0; dir < own_dirs->count; dir++)
            strings_adopt(programs, path_join(own_dirs->items[dir], name));
        for (size_t dir = 0; dir < search_path.count; dir++) {
            strings_adopt(programs, path_join(search_path.items[dir], name));
            if (!access(programs->items[programs->count - 1], X_OK))
                break;
        }
        free(name);
    }
    strings_free(&search_path);
}

/* gcc records how it was configured. */
static void find_configured_tools(const char *driver, struct strings *programs)
{
    static const char *const options[] = {" --with-as=/", " --with-ld=/"};
    struct buf bytes = {0};
    bool is_read = !file_read(driver, LARGEST_GCC_DRIVER, &bytes, NULL);
    for (size_t i = 0; is_read && i < COUNT_OF(options); i++) {
        const char *text = buf_text(&bytes);
        const char *at = memmem(text, bytes.size, options[i], strlen(options[i]));
        const char *path = at ? strchr(at, '/') : NULL;
        if (path)
            strings_adopt(programs, mem_copy_bytes(path, strcspn(path, " ")));
    }
    buf_free(&bytes);
}

static char *prefix_of(const char *driver)
{
    char *dir = path_parent(driver), *prefix = path_parent(dir);
    free(dir);
    return prefix;
}

/* The system's own programs need nothing but the system's files. */
static bool is_system_prefix(const char *prefix)
{
    return word_is_in(prefix, "/ /usr");
}

static void add_compiler(struct toolchain_scan *scan, const struct toolchain_files *files,
                         const char *driver)
{
    struct strings programs = {0};
    char *prefix = prefix_of(driver);
    strings_add(&programs, driver);
    if (!is_system_prefix(prefix))
        expand(prefix, GCC_DIRS "/*/*/" PASSES, &programs);
    for (size_t i = 0; i < programs.count; i++)
        add_program(scan, programs.items[i], &files->library_dirs);
    strings_free(&programs);
    free(prefix);
}

static void add_tools(struct toolchain_scan *scan, const struct toolchain_files *files,
                      const char *driver)
{
    struct strings programs = {0}, own_dirs = {0}, targets = {0};
    char *prefix = prefix_of(driver);
    strings_adopt(&own_dirs, path_parent(driver));
    add_all(&own_dirs, &files->tool_dirs);
    if (!is_system_prefix(prefix)) {
        expand(prefix, GCC_DIRS "/*/*", &own_dirs);
        find_configured_tools(driver, &programs);
        find_target_dirs(prefix, &targets);
    }
    for (size_t i = 0; i < targets.count; i++)
        strings_adopt(&own_dirs, path_join(targets.items[i], "bin"));
    find_tools(files, driver, &own_dirs, &programs);
    for (size_t i = 0; i < programs.count; i++)
        add_program(scan, programs.items[i], &files->library_dirs);
    strings_free(&targets);
    strings_free(&own_dirs);
    strings_free(&programs);
    free(prefix);
}

/* What a symlink may bring with it. Programs count only through add_program. */
static bool is_toolchain_data(const char *path)
{
    return language_is_source_text(path) || language_is_for_linker(path) ||
           strstr(path, "/include/c++/") || text_ends_with(path, "/specs") ||
           text_ends_with(path, ".specs");
}

static void walk(struct toolchain_scan *scan, const struct access_policy *policy, const char *path,
                 unsigned depth)
{
    char real[LIMIT_PATH];
    struct stat status;
    if (depth == MOST_DEPTH || !realpath(path, real) || stat(real, &status))
        return;
    if (S_ISREG(status.st_mode) && is_toolchain_data(real))
        add(&scan->found, real);
    if (!S_ISDIR(status.st_mode) || access_is_broad(policy, real) || !add(&scan->walked, real))
        return;
    DIR *dir = opendir(real);
    for (const struct dirent *entry; dir && scan->entries < MOST_ENTRIES && (entry = readdir(dir));
         scan->entries++) {
        char *child = path_join(real, entry->d_name);
        if (entry->d_name[0] != '.' && entry->d_type != DT_REG)
            walk(scan, policy, child, depth + 1);
        else if (entry->d_name[0] != '.' && is_toolchain_data(child))
            add(&scan->found, child);
        free(child);
    }
    if (dir)
        closedir(dir);
}

/* A prefix's `include` holds other things too, unless gcc has its passes there. */
static void follow_symlinks(struct toolchain_scan *scan, const struct access_policy *policy,
                            const char *driver)
{
    struct strings parts = {0};
    char *prefix = prefix_of(driver), real[LIMIT_PATH];
    if (realpath(prefix, real) && !is_system_prefix(real)) {
        find_target_dirs(prefix, &parts);
        if (parts.count && !access_is_broad(policy, real))
            strings_adopt(&parts, path_join(prefix, "include"));
        expand(prefix, "{" GCC_DIRS ",lib/clang,lib64/clang,include/c++}", &parts);
    }
    for (size_t i = parts.count; i--;)
        walk(scan, policy, parts.items[i], 0);
    strings_free(&parts);
    free(prefix);
}

static void free_scan(void *value)
{
    struct toolchain_scan *scan = value;
    hashmap_free(&scan->found, NULL);
    hashmap_free(&scan->walked, NULL);
    hashmap_free(&scan->compilers, NULL);
    free(scan);
}

static void append_list(struct buf *key, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        buf_append(key, list->items[i], strlen(list->items[i]) + 1);
    buf_append(key, "", 1);
}

static uint64_t trusted_until;

static struct toolchain_scan *scan_of(const struct access_policy *policy)
{
    static struct hashmap known;
    uint64_t start = clock_ms();
    if (start > trusted_until) {
        hashmap_free(&known, free_scan);
        trusted_until = start + TRUSTED_MS;
    }
    const struct toolchain_files *files = &policy->toolchain;
    struct buf key = {0};
    append_list(&key, &files->drivers);
    append_list(&key, &files->tool_dirs);
    append_list(&key, &files->library_dirs);
    append_list(&key, &policy->homes);
    buf_printf(&key, "%s", files->search_path ? files->search_path : "");
    struct toolchain_scan *scan = hashmap_get(&known, buf_span(&key));
    if (!scan) {
        hashmap_put(&known, buf_span(&key), scan = mem_new(sizeof *scan));
        for (size_t i = 0; i < files->drivers.count; i++)
            add_compiler(scan, files, files->drivers.items[i]);
        scan->has_reached_tools = true;
        for (size_t i = 0; i < files->drivers.count; i++)
            add_tools(scan, files, files->drivers.items[i]);
        trusted_until += TRUSTED_PER_SPENT * (clock_ms() - start);
    }
    buf_free(&key);
    return scan;
}

bool toolchain_files_contain(const struct access_policy *policy, const char *path,
                             const struct stat *status)
{
    const struct strings *drivers = &policy->toolchain.drivers;
    /* clang lists gcc's versions. Other directories, which every task asks for, need no search. */
    bool is_dir = S_ISDIR(status->st_mode);
    bool may_be_data =
        is_dir ? strstr(path, "/lib/gcc") || strstr(path, "/include/c++") : is_toolchain_data(path);
    if (!drivers->count || (is_dir && !may_be_data))
        return false;
    struct toolchain_scan *scan = scan_of(policy);
    if (may_be_data && !scan->has_followed_symlinks &&
        !hashmap_get(&scan->found, span_of_text(path))) {
        uint64_t start = clock_ms();
        scan->has_followed_symlinks = true;
        for (size_t i = 0; i < drivers->count; i++)
            follow_symlinks(scan, policy, drivers->items[i]);
        trusted_until += TRUSTED_PER_SPENT * (clock_ms() - start);
    }
    return hashmap_get(is_dir ? &scan->walked : &scan->found, span_of_text(path));
}

bool toolchain_files_is_compiler(const struct access_policy *policy, const char *path)
{
    return hashmap_get(&scan_of(policy)->compilers, span_of_text(path));
}

void toolchain_files_free(struct toolchain_files *files)
{
    strings_free(&files->drivers);
    strings_free(&files->tool_dirs);
    strings_free(&files->library_dirs);
    free(files->search_path);
}
