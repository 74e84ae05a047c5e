#include "toolchain/sandbox/changes.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "toolchain/fs/fortran_module.h"
#include "toolchain/sandbox/materialize.h"

bool changes_is_dirty(const struct sandbox *sandbox, const struct input_entry *entry)
{
    while (entry && entry->dirty_in != sandbox->run.number)
        entry = entry->parent;
    return entry != NULL;
}

const struct input_entry *changes_nearest_clean(const struct sandbox *sandbox,
                                                const struct input_entry *entry)
{
    while (entry->parent && changes_is_dirty(sandbox, entry))
        entry = entry->parent;
    return entry;
}

int changes_note(struct sandbox *sandbox, struct input_entry *entry, bool only_appends)
{
    struct sandbox_run *run = &sandbox->run;
    struct dirty_file dirty = {.entry = entry,
                               .before = materialize_current(entry),
                               .only_appends = only_appends,
                               .hash = entry->fact.hash,
                               .noted_ns = clock_read_ns(CLOCK_REALTIME_COARSE),
                               .may_exist = run->is_making_parents,
                               .fact_id = entry->fact.id,
                               .blocks = entry->fact.blocks,
                               .attrs = entry->placed_attrs};
    if (run->dirty_files.count == LIMIT_CHANGES)
        return run_fall_back(sandbox, "it changed more than %d files", LIMIT_CHANGES);
    if (dirty.before != PLACED_NOTHING && !materialize_stat(sandbox, entry, &dirty.status))
        return run_fall_back(sandbox, "%s vanished from the sandbox", entry->path);
    /* Writing would reach its other names, which are taken to be untouched. */
    if (S_ISREG(dirty.status.st_mode) && dirty.status.st_nlink > 1)
        return run_fall_back(sandbox, "it changes %s, which it also reads by another name",
                             entry->path);
    entry->dirty_in = entry->noted_in = run->number;
    entry->dirty_index = (uint32_t)run->dirty_files.count;
    entry->placed_id = 0;
    VEC_PUSH(run->dirty_files, dirty);
    if (dirty.before != PLACED_NOTHING)
        hashmap_put(&run->sources, span_of(&dirty.status.st_ino, sizeof dirty.status.st_ino),
                    entry);
    return 0;
}

struct dirty_file *changes_find(const struct sandbox *sandbox, const struct input_entry *entry)
{
    const struct sandbox_run *run = &sandbox->run;
    return entry->noted_in == run->number ? &run->dirty_files.items[entry->dirty_index] : NULL;
}

const struct dirty_file *changes_find_source(const struct sandbox *sandbox,
                                             const struct stat *status)
{
    const struct input_entry *entry =
        hashmap_get(&sandbox->run.sources, span_of(&status->st_ino, sizeof status->st_ino));
    return entry ? changes_find(sandbox, entry) : NULL;
}

const struct input_entry *changes_find_module_temp(const struct sandbox *sandbox, const char *path)
{
    const struct sandbox_run *run = &sandbox->run;
    const char *name = path_name(path);
    if (run->task.is_generic || !fortran_module_is_named(name))
        return NULL;
    for (size_t i = run->dirty_files.count; i--;) {
        const struct input_entry *entry = run->dirty_files.items[i].entry;
        if (text_starts_with(entry->name, name) &&
            !strcmp(entry->name + strlen(name), FORTRAN_MODULE_TEMP))
            return entry;
    }
    return NULL;
}

bool changes_start_is_blank(int fd, off_t size)
{
    uint8_t bytes[4 * KIB];
    struct stat status;
    if (fstat(fd, &status) || status.st_size < size)
        return false;
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0 && at < size; at += sizeof bytes) {
        ssize_t count = pread(fd, bytes, MIN_OF(sizeof bytes, (size_t)(size - at)), at);
        if (count <= 0 || !sodium_is_zero(bytes, (size_t)count))
            return false;
    }
    return true;
}

bool changes_keep_content(const struct sandbox *sandbox, const struct dirty_file *dirty,
                          const struct input_entry *now_at, const struct stat *now)
{
    if (dirty->before == PLACED_NOTHING || now->st_ino != dirty->status.st_ino ||
        now->st_size != dirty->status.st_size)
        return false;
    bool keeps_time = clock_nanoseconds(now->st_mtim) == clock_nanoseconds(dirty->status.st_mtim);
    if (dirty->before == PLACED_SYMLINK || !sandbox->run.task.is_generic)
        return keeps_time || dirty->before == PLACED_SYMLINK;
    /* A generic task can put the time back. */
    if (dirty->before == PLACED_STUB)
        return keeps_time && !now->st_blocks;
    struct hash hash;
    int fd = materialize_open(sandbox, now_at, O_RDONLY | O_NONBLOCK);
    bool is_same = fd >= 0 && !hash_file(fd, &hash, NULL) && hash_equal(&hash, &dirty->hash);
    file_close(fd);
    return is_same;
}

bool changes_is_unchanged_stub(const struct sandbox *sandbox, const struct dirty_file *dirty)
{
    struct stat now;
    return dirty->before == PLACED_STUB && dirty->status.st_size &&
           materialize_stat(sandbox, dirty->entry, &now) &&
           changes_keep_content(sandbox, dirty, dirty->entry, &now);
}

int changes_check_space(struct sandbox *sandbox, uint64_t wanted)
{
    struct statvfs volume;
    if (fstatvfs(sandbox->namespaces.root_fd, &volume) ||
        (volume.f_bfree > 16 + wanted / volume.f_bsize && volume.f_ffree))
        return 0;
    sandbox->is_spent = true;
    return run_fall_back(sandbox, "it filled the sandbox's disk");
}

void changes_undo(struct sandbox *sandbox)
{
    /* Such a directory gets its mode back when it is next used. */
    for (size_t i = 0; i < sandbox->run.dirty_dirs.count; i++)
        sandbox->run.dirty_dirs.items[i].entry->placed_id = 0;
    for (size_t i = 0; i < sandbox->run.dirty_files.count; i++)
        materialize_remove(sandbox, sandbox->run.dirty_files.items[i].entry);
}
