#include "toolchain/sandbox/path_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/fs/fortran_module.h"
#include "toolchain/preload/path_hooks.h"
#include "toolchain/sandbox/cache_trace.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_resolve.h"

__asm__(".pushsection .rodata\n"
        ".globl path_hooks_so, path_hooks_so_end\n"
        ".hidden path_hooks_so, path_hooks_so_end\n"
        "path_hooks_so: .incbin \"" PATH_HOOKS_SO "\"\n"
        "path_hooks_so_end:\n"
        ".popsection");
extern const uint8_t path_hooks_so[], path_hooks_so_end[];

/* Returns a descriptor for writing a file that tasks cannot remove, and unless `is_writable` cannot
 * change either. Its own name is outside their root. */
static int share(struct sandbox *sandbox, const char *path, size_t size, bool is_writable,
                 struct err *err)
{
    const struct namespaces *namespaces = &sandbox->namespaces;
    const char *name = path_name(path);
    int dir = openat(namespaces->root_fd, "dev", O_PATH | O_CLOEXEC);
    int fd = openat(namespaces->above_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    int status = dir < 0 || fd < 0 || ftruncate(fd, (off_t)size) || mknodat(dir, name, S_IFREG, 0)
                     ? err_system(err, "%s", path)
                 : is_writable ? namespaces_bind_writable(fd, dir, name, err)
                               : namespaces_bind(namespaces, fd, dir, name, err);
    file_close(dir);
    if (status && fd >= 0)
        close(fd);
    materialize_fixed(sandbox, input_tree_find(&sandbox->tree, path), FACT_FILE);
    return status ? -1 : fd;
}

int path_cache_start(struct sandbox *sandbox, struct err *err)
{
    struct path_cache *cache = &sandbox->path_cache;
    size_t size = (uintptr_t)path_hooks_so_end - (uintptr_t)path_hooks_so;
    int fd = share(sandbox, PATH_HOOKS_LIBRARY, size, false, err);
    int status = fd < 0 ? -1 : file_write_fd(fd, span_of(path_hooks_so, size), err);
    file_close(fd);
    cache->text_size = 1;
    cache->used_fd = status ? -1 : share(sandbox, PATH_HOOKS_USED, PATH_CACHE_SLOTS, true, err);
    fd = cache->used_fd < 0 ? -1
                            : share(sandbox, PATH_HOOKS_TABLE, sizeof *cache->table, false, err);
    if (fd < 0)
        return -1;
    cache->table = mmap(NULL, sizeof *cache->table, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    file_close(fd);
    return cache->table == MAP_FAILED ? err_system(err, PATH_HOOKS_TABLE) : 0;
}

/* It would hide the open and realpath of any library that the origin preloads. */
bool path_cache_suits(struct sandbox *sandbox)
{
    struct resolution found;
    return PATH_HOOKS_IS_POSSIBLE && !sandbox->cross.is_emulating &&
           !sandbox->run.task.is_generic &&
           !path_resolve(sandbox, sandbox->tree.root, "/etc/ld.so.preload", true, USE_EXISTENCE,
                         &found) &&
           found.error;
}

void path_cache_invalidate(struct sandbox *sandbox)
{
    sandbox->tree.path_cache_is_stale = true;
    sandbox->path_cache.table->is_stale = 1;
}

void path_cache_follow(struct sandbox *sandbox)
{
    const struct input_entry *cwd = sandbox->run.cwd;
    sandbox->path_cache.table->dir = cwd ? cwd->fact.id : 0;
}

/* Half empty, so that a search soon ends. */
static bool is_full(const struct path_cache *path_cache)
{
    return path_cache->answers.count >= PATH_CACHE_SLOTS / 2 ||
           path_cache->text_size + 2 * LIMIT_PATH > PATH_CACHE_TEXT;
}

struct path_cache_slot {
    uint32_t dir, slot;
};

/* False if the path is there already, or cannot be. */
static bool find_slot(const struct sandbox *sandbox, const char *path,
                      struct path_cache_slot *where)
{
    const struct path_cache *path_cache = &sandbox->path_cache;
    where->dir = path[0] == '/' ? 0 : path_cache->table->dir;
    return path[0] && (path[0] == '/' || where->dir) && path_cache->is_preloaded &&
           !sandbox->tree.path_cache_is_stale && !is_full(path_cache) &&
           !cross_mount_owns(sandbox, path) &&
           !path_cache_find(path_cache->table, where->dir, path, &where->slot);
}

/* The steps from `first_step` on are what the answer rests on, with the way to where it starts. */
static void remember(struct path_cache *path_cache, struct path_cache_slot where,
                     struct input_entry *from, const char *path, const char *answer,
                     size_t first_step)
{
    size_t path_size = strlen(path) + 1, answer_size = strlen(answer) + 1;
    char *text = path_cache->table->text + path_cache->text_size;
    for (struct input_entry *above = from; above->parent; above = above->parent)
        VEC_PUSH(path_cache->steps, ((struct path_cache_step){above, above->fact.id}));
    memcpy(text, path, path_size);
    memcpy(text + path_size, answer, answer_size);
    path_cache->table->dirs[where.slot] = where.dir;
    path_cache->table->slots[where.slot] = path_cache->text_size;
    path_cache->text_size += path_size + answer_size;
    VEC_PUSH(path_cache->answers, ((struct path_cache_answer){where.slot, from, text, first_step,
                                                              path_cache->steps.count}));
    for (size_t i = first_step; i < path_cache->steps.count; i++)
        path_cache->steps.items[i].entry->is_in_path_cache = true;
}

/* Whether the kernel would now open the path just as it would on the origin. */
static bool make_ready(struct sandbox *sandbox, const struct resolution *found)
{
    struct input_entry *entry = found->entry;
    /* An output is about to be written, which would void the whole path cache. */
    if (found->rests_on_changes || entry->is_fixed || fact_name_is_volatile(entry->name) ||
        fortran_module_is_named(entry->name))
        return false;
    if (found->error == ENOENT && materialize_current(entry) != PLACED_NOTHING)
        materialize_remove(sandbox, entry);
    if (found->error)
        return found->error == ENOENT;
    return found->kind == FACT_DIR ||
           (found->kind == FACT_FILE && entry->fact.has_hash && entry->fact.size <= MIB &&
            !materialize_content(sandbox, entry));
}

int path_cache_resolve(struct sandbox *sandbox, struct input_entry *from, const char *path,
                       const char **answer)
{
    struct path_cache *path_cache = &sandbox->path_cache;
    struct resolution found;
    struct path_cache_slot where;
    size_t first_step = path_cache->steps.count;
    uint32_t corrections = sandbox->tree.corrections;
    path_cache->is_recording = true;
    int status = path_resolve(sandbox, from, path, true, USE_EXISTENCE, &found);
    path_cache->is_recording = false;
    *answer = status || found.error ? "" : found.entry->path;
    if (!status && find_slot(sandbox, path, &where) && make_ready(sandbox, &found) &&
        corrections == sandbox->tree.corrections)
        remember(path_cache, where, from, path, *answer, first_step);
    else
        path_cache->steps.count = first_step;
    return sandbox->run.is_abandoned ? -1 : found.error;
}

void path_cache_offer(struct sandbox *sandbox, const char *path)
{
    struct path_cache_slot where;
    const char *answer;
    struct input_entry *from = path[0] == '/' ? sandbox->tree.root : sandbox->run.cwd;
    if (from && find_slot(sandbox, path, &where))
        path_cache_resolve(sandbox, from, path, &answer);
}

void path_cache_collect(struct sandbox *sandbox)
{
    struct path_cache *path_cache = &sandbox->path_cache;
    uint8_t used[PATH_CACHE_SLOTS];
    if (pread(path_cache->used_fd, used, sizeof used, 0) != sizeof used ||
        ftruncate(path_cache->used_fd, 0) || ftruncate(path_cache->used_fd, sizeof used)) {
        run_fault(sandbox, "the task damaged " PATH_HOOKS_USED);
        sandbox->is_spent = true;
        return;
    }
    for (size_t i = 0; i < path_cache->answers.count; i++) {
        const struct path_cache_answer *answer = &path_cache->answers.items[i];
        if (!used[answer->slot])
            continue;
        cache_trace_note(sandbox, answer->from, answer->path,
                         (used[answer->slot] & PATH_HOOKS_RESOLVED ? ACCESS_STAT : 0) |
                             (used[answer->slot] & PATH_HOOKS_OPENED ? ACCESS_READ : 0));
        for (size_t step = answer->first_step; step < answer->end_step; step++)
            path_resolve_observe(sandbox, path_cache->steps.items[step].entry,
                                 path_cache->steps.items[step].id);
    }
}

void path_cache_refresh(struct sandbox *sandbox)
{
    struct path_cache *path_cache = &sandbox->path_cache;
    if (!sandbox->tree.path_cache_is_stale && !is_full(path_cache))
        return;
    for (size_t i = 0; i < path_cache->steps.count; i++)
        path_cache->steps.items[i].entry->is_in_path_cache = false;
    memset(path_cache->table, 0, offsetof(struct path_cache_table, dirs));
    path_cache->steps.count = path_cache->answers.count = 0;
    path_cache->text_size = 1;
    sandbox->tree.path_cache_is_stale = false;
}
