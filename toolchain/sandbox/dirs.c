#include "toolchain/sandbox/dirs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/sandbox/checkpoint.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_cache.h"
#include "toolchain/sandbox/path_resolve.h"
#include "toolchain/sandbox/permissions.h"

static bool is_dot(const char *name)
{
    return !strcmp(name, ".") || !strcmp(name, "..");
}

/* A copy, since facts that arrive meanwhile may replace the listing. */
static int origin_names(struct sandbox *sandbox, struct input_entry *dir, struct strings *names)
{
    mark_uncacheable(&sandbox->run.accesses, "it changes the directory %s", dir->path);
    if (path_resolve_listing(sandbox, dir))
        return -1;
    for (size_t at = 0; at < dir->names.size;) {
        const char *name = (const char *)dir->names.data + at + 1;
        if (!is_dot(name))
            strings_add(names, name);
        at += strlen(name) + 2;
    }
    return 0;
}

static void placed_names(const struct sandbox *sandbox, const struct input_entry *dir,
                         struct strings *names)
{
    int fd = materialize_open(sandbox, dir, O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (!is_dot(entry->d_name))
            strings_add(names, entry->d_name);
    if (listing)
        closedir(listing);
    else
        file_close(fd);
}

static struct input_entry *child_of(struct sandbox *sandbox, struct input_entry *dir,
                                    const char *name)
{
    struct input_entry *child = input_tree_child(&sandbox->tree, dir, name);
    if (!child)
        run_fall_back(sandbox, "it used too many paths, or too long a one");
    return child;
}

int dirs_hold_clean(struct sandbox *sandbox, struct input_entry *dir, struct input_entry **held)
{
    struct strings names = {0};
    int answer = origin_names(sandbox, dir, &names);
    for (size_t i = 0; !answer && i < names.count; i++) {
        *held = child_of(sandbox, dir, names.items[i]);
        answer = *held ? !changes_is_dirty(sandbox, *held) : -1;
    }
    strings_free(&names);
    return answer;
}

static struct dirty_dir *find_dirty_dir(const struct sandbox_run *run,
                                        const struct input_entry *dir)
{
    for (size_t i = 0; i < run->dirty_dirs.count; i++)
        if (run->dirty_dirs.items[i].entry == dir)
            return &run->dirty_dirs.items[i];
    return NULL;
}

bool dirs_is_dirty(const struct sandbox *sandbox, const struct input_entry *dir)
{
    return find_dirty_dir(&sandbox->run, dir);
}

bool dirs_has_set_time(const struct sandbox *sandbox, const struct input_entry *dir)
{
    const struct dirty_dir *dirty_dir = find_dirty_dir(&sandbox->run, dir);
    return dirty_dir && dirty_dir->has_time;
}

struct dirty_dir *dirs_mark_dirty(struct sandbox *sandbox, struct input_entry *dir)
{
    struct sandbox_run *run = &sandbox->run;
    struct stat status;
    if (find_dirty_dir(run, dir))
        return find_dirty_dir(run, dir);
    if (permissions_check_change(sandbox, USE_MODIFY, &(struct resolution){.entry = dir}))
        return NULL;
    checkpoint_require(sandbox, dir);
    if (!dir->parent || run->dirty_dirs.count == LIMIT_CHANGES ||
        !materialize_stat(sandbox, dir, &status)) {
        run_fall_back(sandbox, "it changes the directory %s", dir->path);
        return NULL;
    }
    VEC_PUSH(run->dirty_dirs, ((struct dirty_dir){.entry = dir, .mode_before = status.st_mode}));
    return &run->dirty_dirs.items[run->dirty_dirs.count - 1];
}

void dirs_correct_status(struct sandbox *sandbox, struct input_entry *dir, struct stat *status)
{
    const struct sandbox_run *run = &sandbox->run;
    const struct dirty_dir *dirty_dir = find_dirty_dir(run, dir);
    bool has_time = dirty_dir && dirty_dir->has_time;
    int64_t mtime_ns = has_time ? dirty_dir->mtime_ns : dir->listed.mtime_ns;
    int64_t as_of_ns = has_time ? dirty_dir->noted_ns : 0, links = dir->listed.links;
    for (size_t i = 0; i < run->dirty_files.count; i++) {
        const struct dirty_file *dirty = &run->dirty_files.items[i];
        struct stat now;
        if (dirty->entry->parent != dir)
            continue;
        if (!materialize_stat(sandbox, dirty->entry, &now))
            now = (struct stat){0};
        links += S_ISDIR(now.st_mode) - S_ISDIR(dirty->status.st_mode);
        if ((dirty->has_differed || now.st_ino != dirty->status.st_ino) &&
            dirty->noted_ns > as_of_ns)
            mtime_ns = as_of_ns = dirty->noted_ns;
    }
    /* One link tells find not to count on the number of subdirectories. */
    status->st_nlink = dir->listed.links < 2 || links < 2 ? 1 : (nlink_t)links;
    status->st_size = dir->listed.size;
    status->st_blocks = dir->listed.blocks;
    status->st_atim = status->st_ctim = status->st_mtim = clock_timespec(mtime_ns);
}

static int take_contents(struct sandbox *sandbox, struct input_entry *dir)
{
    struct strings names = {0};
    int status = origin_names(sandbox, dir, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        struct resolution found;
        status = path_resolve(sandbox, dir, names.items[i], false, USE_MODIFY, &found);
        if (!status && found.error)
            status = run_fall_back(sandbox, "%s cannot be read", dir->path);
        if (!status && found.kind == FACT_DIR)
            status = dirs_take(sandbox, found.entry);
    }
    strings_free(&names);
    /* What earlier tasks used may be gone from the origin. */
    placed_names(sandbox, dir, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        struct input_entry *child = child_of(sandbox, dir, names.items[i]);
        status = child ? 0 : -1;
        if (child && !changes_is_dirty(sandbox, child))
            materialize_remove(sandbox, child);
    }
    strings_free(&names);
    return status;
}

int dirs_take(struct sandbox *sandbox, struct input_entry *dir)
{
    struct sandbox_run *run = &sandbox->run;
    struct stat status = {0};
    if (changes_is_dirty(sandbox, dir))
        return 0;
    if (!dir->parent || dir->is_fixed)
        return run_fall_back(sandbox, "it changes the directory %s", dir->path);
    if (permissions_check_change(sandbox, USE_MODIFY, &(struct resolution){.entry = dir}) ||
        take_contents(sandbox, dir))
        return -1;
    checkpoint_require(sandbox, dir);
    path_cache_invalidate(sandbox);
    dirs_correct_status(sandbox, dir, &status);
    int fd = materialize_open(sandbox, dir, O_RDONLY | O_DIRECTORY);
    if (fd >= 0) {
        futimens(fd, (struct timespec[]){status.st_mtim, status.st_mtim});
        close(fd);
    }
    if (changes_note(sandbox, dir, false))
        return -1;
    struct dirty_dir *dirty_dir = find_dirty_dir(run, dir);
    struct stat *before = &changes_find(sandbox, dir)->status;
    before->st_mtim = clock_timespec(dir->listed.mtime_ns);
    if (dirty_dir) {
        before->st_mode = dirty_dir->mode_before;
        *dirty_dir = run->dirty_dirs.items[--run->dirty_dirs.count];
    }
    return 0;
}

int dirs_note_contents(struct sandbox *sandbox)
{
    int status = 0;
    for (size_t i = 0; !status && i < sandbox->run.dirty_files.count; i++) {
        struct input_entry *dir = sandbox->run.dirty_files.items[i].entry;
        struct strings names = {0};
        placed_names(sandbox, dir, &names);
        for (size_t n = 0; !status && n < names.count; n++) {
            struct input_entry *child = child_of(sandbox, dir, names.items[n]);
            status = child ? 0 : -1;
            if (!child || changes_find(sandbox, child))
                continue;
            child->placed = PLACED_NOTHING;
            status = changes_note(sandbox, child, false);
        }
        strings_free(&names);
    }
    return status;
}
