#include "toolchain/sandbox/dirs.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/sandbox/changes.h"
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
static int origin_names(struct sandbox *sandbox, struct entry *dir, struct strings *names)
{
    trace_spoil(&sandbox->run.trace, "it changes the directory %s", dir->path);
    if (resolve_listing(sandbox, dir))
        return -1;
    for (size_t at = 0; at < dir->names.size;) {
        const char *name = (const char *)dir->names.data + at + 1;
        if (!is_dot(name))
            strings_add(names, name);
        at += strlen(name) + 2;
    }
    return 0;
}

static void placed_names(const struct sandbox *sandbox, const struct entry *dir,
                         struct strings *names)
{
    int fd = place_open(sandbox, dir, O_RDONLY | O_DIRECTORY);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (!is_dot(entry->d_name))
            strings_add(names, entry->d_name);
    if (listing)
        closedir(listing);
    else if (fd >= 0)
        close(fd);
}

static struct entry *child_of(struct sandbox *sandbox, struct entry *dir, const char *name)
{
    struct entry *child = view_child(&sandbox->view, dir, name);
    if (!child)
        run_unfit(sandbox, "it used too many paths, or too long a one");
    return child;
}

int dirs_hold_untouched(struct sandbox *sandbox, struct entry *dir, struct entry **held)
{
    struct strings names = {0};
    int answer = origin_names(sandbox, dir, &names);
    for (size_t i = 0; !answer && i < names.count; i++) {
        *held = child_of(sandbox, dir, names.items[i]);
        answer = *held ? !resolve_is_touched(sandbox, *held) : -1;
    }
    strings_free(&names);
    return answer;
}

static struct retouch *find_retouch(const struct run *run, const struct entry *dir)
{
    for (size_t i = 0; i < run->retouches.count; i++)
        if (run->retouches.items[i].entry == dir)
            return &run->retouches.items[i];
    return NULL;
}

bool dirs_is_retouched(const struct sandbox *sandbox, const struct entry *dir)
{
    return find_retouch(&sandbox->run, dir);
}

bool dirs_has_set_time(const struct sandbox *sandbox, const struct entry *dir)
{
    const struct retouch *retouch = find_retouch(&sandbox->run, dir);
    return retouch && retouch->has_time;
}

struct retouch *dirs_retouch(struct sandbox *sandbox, struct entry *dir)
{
    struct run *run = &sandbox->run;
    struct stat status;
    if (find_retouch(run, dir))
        return find_retouch(run, dir);
    if (rights_check_change(sandbox, USE_MODIFY, &(struct found){.entry = dir}))
        return NULL;
    checkpoint_require(sandbox, dir);
    if (!dir->parent || run->retouches.count == LIMIT_CHANGES ||
        !place_look(sandbox, dir, &status)) {
        run_unfit(sandbox, "it changes the directory %s", dir->path);
        return NULL;
    }
    VEC_PUSH(run->retouches, ((struct retouch){.entry = dir, .mode_before = status.st_mode}));
    return &run->retouches.items[run->retouches.count - 1];
}

void dirs_correct_status(struct sandbox *sandbox, struct entry *dir, struct stat *status)
{
    const struct run *run = &sandbox->run;
    const struct retouch *retouch = find_retouch(run, dir);
    bool has_time = retouch && retouch->has_time;
    int64_t mtime_ns = has_time ? retouch->mtime_ns : dir->listed.mtime_ns;
    int64_t as_of_ns = has_time ? retouch->noted_ns : 0, links = dir->listed.links;
    for (size_t i = 0; i < run->touches.count; i++) {
        const struct touch *touch = &run->touches.items[i];
        struct stat now;
        if (touch->entry->parent != dir)
            continue;
        if (!place_look(sandbox, touch->entry, &now))
            now = (struct stat){0};
        links += S_ISDIR(now.st_mode) - S_ISDIR(touch->status.st_mode);
        if ((touch->has_differed || now.st_ino != touch->status.st_ino) &&
            touch->noted_ns > as_of_ns)
            mtime_ns = as_of_ns = touch->noted_ns;
    }
    /* One link tells find not to count on the number of subdirectories. */
    status->st_nlink = dir->listed.links < 2 || links < 2 ? 1 : (nlink_t)links;
    status->st_size = dir->listed.size;
    status->st_blocks = dir->listed.blocks;
    status->st_atim = status->st_ctim = status->st_mtim = clock_timespec(mtime_ns);
}

static int take_contents(struct sandbox *sandbox, struct entry *dir)
{
    struct strings names = {0};
    int status = origin_names(sandbox, dir, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        struct found found;
        status = resolve(sandbox, dir, names.items[i], false, USE_MODIFY, &found);
        if (!status && found.error)
            status = run_unfit(sandbox, "%s cannot be read", dir->path);
        if (!status && found.kind == FACT_DIR)
            status = dirs_take(sandbox, found.entry);
    }
    strings_free(&names);
    /* What earlier tasks used may be gone from the origin. */
    placed_names(sandbox, dir, &names);
    for (size_t i = 0; !status && i < names.count; i++) {
        struct entry *child = child_of(sandbox, dir, names.items[i]);
        status = child ? 0 : -1;
        if (child && !resolve_is_touched(sandbox, child))
            place_remove(sandbox, child);
    }
    strings_free(&names);
    return status;
}

int dirs_take(struct sandbox *sandbox, struct entry *dir)
{
    struct run *run = &sandbox->run;
    struct stat status = {0};
    if (resolve_is_touched(sandbox, dir))
        return 0;
    if (!dir->parent || dir->is_fixed)
        return run_unfit(sandbox, "it changes the directory %s", dir->path);
    if (rights_check_change(sandbox, USE_MODIFY, &(struct found){.entry = dir}) ||
        take_contents(sandbox, dir))
        return -1;
    checkpoint_require(sandbox, dir);
    memo_void(sandbox);
    dirs_correct_status(sandbox, dir, &status);
    int fd = place_open(sandbox, dir, O_RDONLY | O_DIRECTORY);
    if (fd >= 0) {
        futimens(fd, (struct timespec[]){status.st_mtim, status.st_mtim});
        close(fd);
    }
    if (changes_note(sandbox, dir, false))
        return -1;
    struct retouch *retouch = find_retouch(run, dir);
    struct stat *before = &changes_find(sandbox, dir)->status;
    before->st_mtim = clock_timespec(dir->listed.mtime_ns);
    if (retouch) {
        before->st_mode = retouch->mode_before;
        *retouch = run->retouches.items[--run->retouches.count];
    }
    return 0;
}

int dirs_note_contents(struct sandbox *sandbox)
{
    int status = 0;
    for (size_t i = 0; !status && i < sandbox->run.touches.count; i++) {
        struct entry *dir = sandbox->run.touches.items[i].entry;
        struct strings names = {0};
        placed_names(sandbox, dir, &names);
        for (size_t n = 0; !status && n < names.count; n++) {
            struct entry *child = child_of(sandbox, dir, names.items[n]);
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
