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

/* A usual compile has fewer, and the answers to those fit into the table. */
#define MISSES_BEFORE_FILTERS 1024
#define BUCKETS_PER_NAME 16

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
    cache->used_fd =
        status ? -1 : share(sandbox, PATH_HOOKS_USED, sizeof(struct path_cache_use), true, err);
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

bool path_cache_note_change(struct sandbox *sandbox, struct input_entry *entry)
{
    bool is_filtered = entry->parent && !fact_name_is_volatile(entry->name);
    bool has_answer = entry->is_in_path_cache || (is_filtered && entry->parent->has_filter);
    if (is_filtered)
        entry->parent->is_changing = true;
    if (has_answer)
        path_cache_invalidate(sandbox);
    return has_answer;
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

/* False if the path is there already, or cannot be. `kind` is PATH_CACHE_FILTER or 0. */
static bool find_slot(const struct sandbox *sandbox, const char *path, uint32_t kind,
                      struct path_cache_slot *where)
{
    const struct path_cache *path_cache = &sandbox->path_cache;
    uint32_t dir = path[0] == '/' ? 0 : path_cache->table->dir;
    where->dir = dir | kind;
    return (path[0] || kind) && (path[0] == '/' || dir) && !(dir & PATH_CACHE_FILTER) &&
           path_cache->is_preloaded && !sandbox->tree.path_cache_is_stale && !is_full(path_cache) &&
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
    VEC_PUSH(path_cache->answers,
             ((struct path_cache_answer){where.slot, from, text, first_step,
                                         path_cache->steps.count, .dir = NULL}));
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

/* Adds the steps that the answer rests on to the path cache's. */
static int resolve_with_steps(struct sandbox *sandbox, struct input_entry *from, const char *path,
                              struct resolution *found)
{
    sandbox->path_cache.is_recording = true;
    int status = path_resolve(sandbox, from, path, true, USE_EXISTENCE, found);
    sandbox->path_cache.is_recording = false;
    return status;
}

static void make_filter(struct span names, char filter[LIMIT_PATH])
{
    size_t count = 0;
    for (size_t at = 0; at < names.size; at += strlen((const char *)names.data + at + 1) + 2)
        count++;
    size_t size = MIN_OF(count * BUCKETS_PER_NAME + 1, LIMIT_PATH - 1);
    memset(filter, '0', size);
    filter[size] = '\0';
    for (size_t at = 0; at < names.size; at += strlen((const char *)names.data + at + 1) + 2)
        filter[path_cache_bucket((const char *)names.data + at + 1, size)] = '1';
}

/* What comes before `name` in `path`. False if a symlink has brought the name in. */
static bool spelled_start(const char *path, const char *name, char start[LIMIT_PATH])
{
    for (size_t at = 0, length; path[at]; at += length + (path[at + length] == '/')) {
        length = strcspn(path + at, "/");
        if (span_equal(span_of(path + at, length), span_of_text(name)))
            return text_format(start, LIMIT_PATH, "%.*s", (int)at, path);
    }
    return false;
}

/* For the directory in which `path` has come to the `missing` entry. */
static bool remember_filter(struct sandbox *sandbox, struct input_entry *from, const char *path,
                            const struct input_entry *missing)
{
    struct path_cache *path_cache = &sandbox->path_cache;
    struct input_entry *dir = missing->parent;
    struct path_cache_slot where;
    struct resolution found;
    char start[LIMIT_PATH], filter[LIMIT_PATH];
    if (!dir->parent || dir->is_fixed || !dir->names_serial || dir->is_changing ||
        !spelled_start(path, missing->name, start) ||
        !find_slot(sandbox, start, PATH_CACHE_FILTER, &where))
        return false;
    size_t first_step = path_cache->steps.count;
    uint32_t corrections = sandbox->tree.corrections;
    int status = resolve_with_steps(sandbox, from, start, &found);
    if (status || found.error || found.entry != dir || found.rests_on_changes ||
        corrections != sandbox->tree.corrections) {
        path_cache->steps.count = first_step;
        return false;
    }
    make_filter(buf_span(&dir->names), filter);
    remember(path_cache, where, from, start, filter, first_step);
    path_cache->answers.items[path_cache->answers.count - 1].dir = dir;
    dir->has_filter = true;
    path_cache->table->has_filters = 1;
    return true;
}

int path_cache_resolve(struct sandbox *sandbox, struct input_entry *from, const char *path,
                       const char **answer)
{
    struct path_cache *path_cache = &sandbox->path_cache;
    struct resolution found;
    struct path_cache_slot where;
    size_t first_step = path_cache->steps.count;
    uint32_t corrections = sandbox->tree.corrections;
    int status = resolve_with_steps(sandbox, from, path, &found);
    *answer = status || found.error ? "" : found.entry->path;
    if (!status && found.error == ENOENT && ++sandbox->run.misses > MISSES_BEFORE_FILTERS &&
        remember_filter(sandbox, from, path, found.entry))
        return ENOENT;
    if (!status && find_slot(sandbox, path, 0, &where) && make_ready(sandbox, &found) &&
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
    if (from && find_slot(sandbox, path, 0, &where))
        path_cache_resolve(sandbox, from, path, &answer);
}

static void collect_miss(struct sandbox *sandbox, const struct path_cache_answer *filter,
                         const char *name)
{
    char path[LIMIT_PATH];
    bool is_name = name[0] && name[0] != '.' && !strchr(name, '/') &&
                   text_format(path, sizeof path, "%s%s", filter->path, name);
    struct input_entry *entry =
        is_name ? input_tree_child(&sandbox->tree, filter->dir, name) : NULL;
    if (!entry) {
        run_fall_back(sandbox, "it used too many paths, or too long a one");
        return;
    }
    path_resolve_observe(sandbox, entry, entry->fact.kind == FACT_ABSENT ? entry->fact.id : 0);
    cache_trace_note(sandbox, filter->from, path, ACCESS_STAT);
}

/* `filters` is by slot. A miss that is still zeros was never acted on. */
static bool collect_misses(struct sandbox *sandbox, const struct path_cache_answer *const *filters,
                           size_t count)
{
    struct path_cache_miss batch[256];
    for (size_t done = 0; done < count; done += COUNT_OF(batch)) {
        size_t at = offsetof(struct path_cache_use, misses) + done * sizeof *batch;
        if (pread(sandbox->path_cache.used_fd, batch, sizeof batch, (off_t)at) != sizeof batch)
            return false;
        for (struct path_cache_miss *miss = batch; miss < batch + COUNT_OF(batch); miss++) {
            miss->name[sizeof miss->name - 1] = '\0';
            if (miss->name[0] && miss->slot < PATH_CACHE_SLOTS && filters[miss->slot])
                collect_miss(sandbox, filters[miss->slot], miss->name);
        }
    }
    return true;
}

static void collect_answer(struct sandbox *sandbox, const struct path_cache_answer *answer,
                           uint8_t use)
{
    const struct path_cache_step *steps = sandbox->path_cache.steps.items;
    if (!answer->dir)
        cache_trace_note(sandbox, answer->from, answer->path,
                         (use & PATH_HOOKS_RESOLVED ? ACCESS_STAT : 0) |
                             (use & PATH_HOOKS_OPENED ? ACCESS_READ : 0));
    for (size_t step = answer->first_step; step < answer->end_step; step++)
        path_resolve_observe(sandbox, steps[step].entry, steps[step].id);
}

void path_cache_collect(struct sandbox *sandbox)
{
    struct path_cache *path_cache = &sandbox->path_cache;
    int fd = path_cache->used_fd;
    uint8_t used[PATH_CACHE_SLOTS];
    uint32_t misses = 0;
    bool is_sound = pread(fd, used, sizeof used, 0) == sizeof used &&
                    pread(fd, &misses, sizeof misses,
                          offsetof(struct path_cache_use, miss_count)) == sizeof misses;
    const struct path_cache_answer **filters =
        misses ? mem_new(PATH_CACHE_SLOTS * sizeof(struct path_cache_answer *)) : NULL;
    for (size_t i = 0; is_sound && i < path_cache->answers.count; i++) {
        const struct path_cache_answer *answer = &path_cache->answers.items[i];
        if (used[answer->slot])
            collect_answer(sandbox, answer, used[answer->slot]);
        if (filters && answer->dir)
            filters[answer->slot] = answer;
    }
    if (!is_sound ||
        (filters && !collect_misses(sandbox, filters, MIN_OF(misses, PATH_CACHE_MISSES))) ||
        ftruncate(fd, 0) || ftruncate(fd, sizeof(struct path_cache_use))) {
        run_fault(sandbox, "the task damaged " PATH_HOOKS_USED);
        sandbox->is_spent = true;
    }
    free((void *)filters);
}

void path_cache_refresh(struct sandbox *sandbox)
{
    struct path_cache *path_cache = &sandbox->path_cache;
    if (!sandbox->tree.path_cache_is_stale && !is_full(path_cache))
        return;
    for (size_t i = 0; i < path_cache->steps.count; i++)
        path_cache->steps.items[i].entry->is_in_path_cache =
            path_cache->steps.items[i].entry->has_filter = false;
    memset(path_cache->table, 0, offsetof(struct path_cache_table, dirs));
    path_cache->steps.count = path_cache->answers.count = 0;
    path_cache->text_size = 1;
    sandbox->tree.path_cache_is_stale = false;
}
