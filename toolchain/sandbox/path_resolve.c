#include "toolchain/sandbox/path_resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/fs/path_iter.h"
#include "toolchain/sandbox/checkpoint.h"
#include "toolchain/sandbox/dirs.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_cache.h"
#include "toolchain/sandbox/permissions.h"
#include "toolchain/sandbox/stdout.h"

/* A fact can be taken back between the answer and its use. */
#define MOST_ASKS 2

struct path_lookup {
    struct sandbox *sandbox;
    bool follow;
    enum path_use use;
    bool met_changes;
    struct path_iter iter;
    char target[LIMIT_PATH]; /* of the symlink that was last stepped on */
};

/* `is_confirmed` if the origin has just looked, so that it needs no checking. */
static int observe(struct sandbox *sandbox, struct input_entry *entry, uint32_t id,
                   bool is_confirmed)
{
    struct sandbox_run *run = &sandbox->run;
    struct observations *observed = &run->observed;
    if (sandbox->path_cache.is_recording)
        VEC_PUSH(sandbox->path_cache.steps, ((struct path_cache_step){entry, id}));
    bool is_same = entry->seen_in == run->number && entry->seen_id == id;
    if (entry->is_fixed || (is_same && entry->reported_in == run->epoch))
        return 0;
    if (observed->ids.count + observed->absent.count + observed->confirmed.count >=
        LIMIT_OBSERVATIONS)
        return run_fall_back(sandbox, "it looked at more than %d paths", LIMIT_OBSERVATIONS);
    run->saw_two_states |= !is_same && entry->seen_in == run->number &&
                           (entry->seen_id || entry->fact.kind != FACT_ABSENT);
    entry->seen_in = run->number;
    entry->seen_id = id;
    entry->reported_in = run->epoch;
    if (id && !is_same && entry->fact.mtime_ns >= run->started_ns)
        VEC_PUSH(run->late_times, entry->fact.mtime_ns);
    if (id && is_confirmed)
        VEC_PUSH(observed->confirmed, id);
    else if (id)
        VEC_PUSH(observed->ids, id);
    else
        strings_add(&observed->absent, entry->path);
    return 0;
}

int path_resolve_observe(struct sandbox *sandbox, struct input_entry *entry, uint32_t id)
{
    return observe(sandbox, entry, id, false);
}

static bool needs_content(enum path_use use)
{
    return use == USE_READ || use == USE_MODIFY;
}

static bool is_known(const struct sandbox *sandbox, struct input_entry *entry, enum path_use use)
{
    const struct fact *fact = &entry->fact;
    /* A compiler's temporary name is taken to be free; the origin checks that like any other. */
    if (fact->kind == FACT_UNKNOWN)
        return input_tree_infers_absence(entry) ||
               (use == USE_CREATE && !entry->must_ask && !sandbox->run.task.is_generic);
    if (fact->kind == FACT_OPAQUE)
        return fact->mode && use == USE_EXISTENCE;
    return fact->kind != FACT_FILE || fact->has_hash || !needs_content(use);
}

static int learn(struct path_lookup *lookup, struct input_entry *entry, enum path_use use)
{
    struct sandbox_run *run = &lookup->sandbox->run;
    bool is_end = lookup->iter.is_last || entry->fact.kind <= FACT_ABSENT;
    bool is_confirmed = is_end && is_known(lookup->sandbox, entry, use) &&
                        checkpoint_must_confirm(lookup->sandbox, entry, use >= USE_CREATE);
    if (is_confirmed &&
        checkpoint_confirm(lookup->sandbox, entry, needs_content(use) ? WANT_CONTENT : WANT_STATUS))
        return -1;
    for (int asks = 0; !is_known(lookup->sandbox, entry, use); asks++) {
        char path[LIMIT_PATH];
        if (asks == MOST_ASKS ||
            !text_format(path, sizeof path, "%s%s", entry->path, lookup->iter.rest))
            return run_fall_back(lookup->sandbox, "%s is not served to peers", entry->path);
        if (sandbox_ask(lookup->sandbox, path, lookup->follow,
                        needs_content(lookup->use) ? WANT_CONTENT : WANT_STATUS))
            return -1;
        materialize_hash_ahead(lookup->sandbox, entry);
        if (sandbox_await(lookup->sandbox))
            return -1;
        is_confirmed =
            lookup->iter.is_last && run->task.is_generic && !run->task.must_hold_throughout;
        run->last_confirmed = is_confirmed ? entry : NULL;
    }
    uint32_t id = entry->fact.kind == FACT_UNKNOWN ? 0 : entry->fact.id;
    if (run->task.is_generic && is_end && entry->seen_in == run->number && entry->seen_id == id &&
        (entry->fact.kind != FACT_DIR || use == USE_CREATE) &&
        !access_is_system_path(entry->path)) {
        run->wait_sample.repeated_polls++;
        run->wait_sample.failed_polls += (entry->fact.kind <= FACT_ABSENT) != (use >= USE_CREATE);
    }
    return observe(lookup->sandbox, entry, id, is_confirmed);
}

/* /proc, /sys and devices describe a machine, and the task is not on its own. */
static bool belongs_to_machine(const struct input_entry *entry)
{
    const struct input_entry *dir = entry->parent;
    if (dir->is_fixed)
        return !entry->is_fixed && strcmp(entry->name, "shm") != 0;
    return !dir->parent && (!strcmp(entry->name, "proc") || !strcmp(entry->name, "sys"));
}

static int look_in_sandbox(struct path_lookup *lookup, struct resolution *found)
{
    struct stat status = {0};
    int fd = materialize_open(lookup->sandbox, found->entry, O_PATH | O_NOFOLLOW);
    found->kind = fd < 0 || fstat(fd, &status) ? FACT_ABSENT
                  : S_ISDIR(status.st_mode)    ? FACT_DIR
                  : S_ISLNK(status.st_mode)    ? FACT_SYMLINK
                                               : FACT_FILE;
    ssize_t length =
        found->kind == FACT_SYMLINK ? readlinkat(fd, "", lookup->target, LIMIT_PATH - 1) : 0;
    lookup->target[length > 0 ? length : 0] = '\0';
    found->error = found->kind == FACT_ABSENT ? ENOENT : 0;
    file_close(fd);
    struct dirty_file *dirty = changes_find(lookup->sandbox, found->entry);
    if (dirty)
        dirty->has_differed |= status.st_ino != dirty->status.st_ino;
    found->is_fifo = S_ISFIFO(status.st_mode);
    return found->error
               ? 0
               : permissions_check_root(lookup->sandbox, found->entry, status.st_mode, lookup->use);
}

/* The origin checks that the directory has been made, and that all sought in it is absent. */
static int step_by_assumption(struct path_lookup *lookup, struct resolution *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    found->rests_on_changes = lookup->met_changes = true;
    if (found->entry->assumed_in == sandbox->run.number) {
        found->kind = FACT_DIR;
        return materialize_dir(sandbox, found->entry);
    }
    found->kind = FACT_ABSENT;
    found->error = ENOENT;
    return path_resolve_observe(sandbox, found->entry, 0);
}

void path_resolve_assume_dirs(struct sandbox *sandbox)
{
    const struct strings *paths = &sandbox->run.task.assumed_dirs;
    for (size_t i = 0; i < paths->count; i++) {
        struct input_entry *entry = input_tree_find(&sandbox->tree, paths->items[i]);
        if (!entry || !entry->parent || entry->fact.kind > FACT_ABSENT)
            continue;
        entry->assumed_in = sandbox->run.number;
        path_cache_note_change(sandbox, entry);
    }
}

static int step(struct path_lookup *lookup, struct input_entry *dir, struct resolution *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct input_entry *entry = input_tree_child(&sandbox->tree, dir, lookup->iter.name);
    if (!entry)
        return run_fall_back(sandbox, "it used too many paths, or too long a one");
    if (cross_mount_hides(sandbox, entry, lookup->iter.rest)) {
        *found = (struct resolution){.error = ENOENT, .entry = entry, .kind = FACT_ABSENT};
        return 0;
    }
    if (belongs_to_machine(entry))
        return run_fall_back(sandbox, "it reads %s%s, which differs from PC to PC", entry->path,
                             lookup->iter.rest);
    *found = (struct resolution){.entry = entry};
    lookup->met_changes |= changes_is_dirty(sandbox, entry);
    found->rests_on_changes = lookup->met_changes;
    if (changes_is_dirty(sandbox, entry))
        return look_in_sandbox(lookup, found);
    if (entry->assumed_in == sandbox->run.number || dir->assumed_in == sandbox->run.number)
        return step_by_assumption(lookup, found);
    if (!entry->is_fixed &&
        learn(lookup, entry, lookup->iter.is_last ? lookup->use : USE_EXISTENCE))
        return -1;
    found->kind = entry->fact.kind == FACT_UNKNOWN ? FACT_ABSENT : entry->fact.kind;
    if (found->kind == FACT_ABSENT)
        found->error = entry->fact.kind == FACT_ABSENT ? entry->fact.error : ENOENT;
    if (found->kind == FACT_SYMLINK)
        text_copy(lookup->target, sizeof lookup->target, entry->fact.target);
    return found->kind == FACT_DIR || found->kind == FACT_SYMLINK
               ? materialize_status(sandbox, entry)
               : 0;
}

/* What a generic task has appended to now counts too, and must still be as it was then. */
static int stop_appending(struct path_lookup *lookup, struct input_entry *entry,
                          struct dirty_file *dirty)
{
    struct sandbox *sandbox = lookup->sandbox;
    bool lacks_content = dirty->before == PLACED_STUB && dirty->status.st_size;
    dirty->only_appends = false;
    if (lacks_content &&
        (sandbox_ask(sandbox, entry->path, false, WANT_CONTENT) || sandbox_await(sandbox)))
        return -1;
    if (entry->fact.id != dirty->fact_id && dirty->before != PLACED_NOTHING) {
        VEC_PUSH(sandbox->run.observed.ids, dirty->fact_id);
        return run_fall_back(sandbox, "%s changed while it appended to that", entry->path);
    }
    if (dirty->before == PLACED_NOTHING)
        strings_add(&sandbox->run.required.absent, entry->path);
    else
        checkpoint_require(sandbox, entry);
    if (!lacks_content)
        return 0;
    if (!entry->fact.has_hash || entry->fact.attrs.has_holes)
        return run_fall_back(sandbox, "%s is not served to peers", entry->path);
    dirty->before = PLACED_COPY;
    dirty->hash = entry->fact.hash;
    return materialize_under_appended(sandbox, entry);
}

/* Where the origin's content was not needed, the sandbox has zeros, which must never be read. */
static int guard_stub(struct path_lookup *lookup, struct input_entry *entry)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct dirty_file *dirty = changes_find(sandbox, entry);
    if (!dirty || lookup->use == USE_STATUS || lookup->use == USE_CREATE ||
        (dirty->only_appends && lookup->use == USE_APPEND))
        return 0;
    if (dirty->only_appends && sandbox->run.task.is_generic)
        return stop_appending(lookup, entry, dirty);
    if (dirty->only_appends)
        return run_fall_back(sandbox, "it both appends to and reuses %s", entry->path);
    if (lookup->use != USE_DISCARD && lookup->use != USE_REMOVE &&
        changes_is_unchanged_stub(sandbox, dirty))
        return run_fall_back(sandbox, "it used %s after failing to replace it", entry->path);
    return 0;
}

static int prepare_for_change(struct path_lookup *lookup, struct resolution *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct input_entry *entry = found->entry;
    if (found->kind != FACT_ABSENT && lookup->use == USE_CREATE) {
        found->error = EEXIST;
        return 0;
    }
    bool is_generic = sandbox->run.task.is_generic;
    if (found->kind == FACT_DIR)
        return is_generic ? 0 : run_fall_back(sandbox, "it changes the directory %s", entry->path);
    if (is_generic && found->kind != FACT_ABSENT &&
        (permissions_check_change(sandbox, lookup->use, found) || found->error))
        return found->error ? 0 : -1;
    /* Appends merge with those of others, unless they may come of what the task read there. */
    bool merges = lookup->use == USE_APPEND ? entry->read_in != sandbox->run.number
                                            : sandbox->run.is_making_parents;
    if (!merges)
        checkpoint_require(sandbox, entry);
    bool may_have_read = path_cache_note_change(sandbox, entry);
    sandbox->run.reads_output |= entry->read_in == sandbox->run.number || may_have_read ||
                                 lookup->use == USE_MODIFY || lookup->use == USE_APPEND;
    if (found->kind == FACT_ABSENT && materialize_current(entry) != PLACED_NOTHING)
        materialize_remove(sandbox, entry);
    if (found->kind == FACT_FILE &&
        materialize_writable(sandbox, entry, needs_content(lookup->use)))
        return -1;
    return changes_note(sandbox, entry, lookup->use == USE_APPEND);
}

static bool is_stream(const struct sandbox *sandbox, const struct input_entry *file, int fd)
{
    const struct standard_stream *stream = &sandbox->run.task.inheritance.streams[fd];
    return stream->kind == STREAM_FILE && stream->status.st_dev == file->fact.attrs.device &&
           stream->status.st_ino == file->fact.attrs.inode;
}

/* The sandbox's copy has no holes, and is another file than the task's streams. */
static int check_copyable(const struct path_lookup *lookup, const struct input_entry *file)
{
    struct sandbox *sandbox = lookup->sandbox;
    bool is_output =
        is_stream(sandbox, file, STDOUT_FILENO) || is_stream(sandbox, file, STDERR_FILENO);
    if (lookup->use == USE_CREATE)
        return 0;
    if (is_output ? lookup->use != USE_STATUS || stdout_size_in_files(sandbox)
                  : lookup->use > USE_READ && is_stream(sandbox, file, STDIN_FILENO))
        return run_fall_back(sandbox, "it uses %s both by name and as a standard stream",
                             file->path);
    if (needs_content(lookup->use) && file->fact.attrs.has_holes &&
        !access_is_system_path(file->path))
        return run_fall_back(sandbox, "it uses %s, which has holes", file->path);
    return 0;
}

static int prepare(struct path_lookup *lookup, struct resolution *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct input_entry *entry = found->entry;
    bool changes = lookup->use >= USE_CREATE;
    if (lookup->use == USE_READ) {
        entry->read_in = sandbox->run.number;
        entry->read_id = entry->fact.id;
        entry->read_inode = entry->fact.attrs.inode;
    }
    if (changes && cross_mount_hides(sandbox, entry, ""))
        found->error = EROFS;
    if (changes && found->error == ENOENT)
        found->error = 0;
    if (changes && entry->is_fixed && text_starts_with(entry->name, "mesh-"))
        found->error = EROFS;
    if (found->error || entry->is_fixed || lookup->use == USE_EXISTENCE)
        return 0;
    if (changes && entry->parent && dirs_has_set_time(sandbox, entry->parent))
        return run_fall_back(sandbox, "it changes %s after setting its time", entry->parent->path);
    if (changes_is_dirty(sandbox, entry))
        return guard_stub(lookup, entry);
    if (sandbox->run.task.is_generic && found->kind == FACT_FILE && check_copyable(lookup, entry))
        return -1;
    if (changes)
        return prepare_for_change(lookup, found);
    if (found->kind == FACT_FILE && lookup->use == USE_READ)
        return materialize_content(sandbox, entry);
    return found->kind == FACT_FILE ? materialize_status(sandbox, entry) : 0;
}

/* Makes the sandbox's tree fail a generic task's lookup as the origin's does. */
static int prepare_failure(const struct path_lookup *lookup, struct resolution *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct input_entry *entry = found->entry;
    if (!sandbox->run.task.is_generic || lookup->use == USE_EXISTENCE ||
        found->kind == FACT_OPAQUE ||
        (found->error != ENOENT && found->error != ENOTDIR && found->error != EEXIST))
        return 0;
    found->fails_by_itself = true;
    if (entry->is_fixed || changes_is_dirty(sandbox, entry))
        return 0;
    if (found->kind == FACT_ABSENT && materialize_current(entry) != PLACED_NOTHING)
        materialize_remove(sandbox, entry);
    return found->kind == FACT_FILE ? materialize_status(sandbox, entry) : 0;
}

int path_resolve(struct sandbox *sandbox, struct input_entry *from, const char *path, bool follow,
                 enum path_use use, struct resolution *found)
{
    struct path_lookup lookup;
    struct path_iter *iter = &lookup.iter;
    lookup.sandbox = sandbox;
    lookup.follow = follow;
    lookup.use = use;
    lookup.met_changes = false;
    path_iter_start(iter, path);
    *found =
        (struct resolution){.entry = path[0] == '/' ? sandbox->tree.root : from, .kind = FACT_DIR};
    if (permissions_check_search(sandbox, found->entry, path))
        return -1;
    while (path_iter_next(iter)) {
        struct input_entry *dir = found->entry;
        if (!strcmp(iter->name, "..")) {
            found->entry = dir->parent ? dir->parent : dir;
            if (iter->needs_dir && permissions_check_search(sandbox, found->entry, iter->rest))
                return -1;
            continue;
        }
        if (step(&lookup, dir, found))
            return -1;
        if (found->kind == FACT_SYMLINK && (follow || iter->needs_dir)) {
            path_iter_follow(iter, lookup.target);
            *found = (struct resolution){
                .entry = lookup.target[0] == '/' ? sandbox->tree.root : dir, .kind = FACT_DIR};
        } else if (found->kind != FACT_DIR && iter->needs_dir) {
            found->error = found->error ? found->error : ENOTDIR;
            if (!iter->is_last)
                return prepare_failure(&lookup, found);
        } else if (iter->needs_dir && permissions_check_search(sandbox, found->entry, iter->rest)) {
            return -1;
        }
    }
    if (iter->error)
        return run_fall_back(sandbox, "%s: %s", path, strerror(iter->error));
    found->rests_on_changes = lookup.met_changes;
    return prepare(&lookup, found) ? -1 : prepare_failure(&lookup, found);
}

int path_resolve_listing(struct sandbox *sandbox, struct input_entry *dir)
{
    struct sandbox_run *run = &sandbox->run;
    bool is_confirmed = run->task.is_generic && !run->task.must_hold_throughout && !dir->is_fixed &&
                        !access_is_system_path(dir->path);
    for (int asks = 0; !dir->listing_id || (is_confirmed && !asks); asks++) {
        if (asks == MOST_ASKS || dir->is_fixed)
            return run_fall_back(sandbox, "the directory %s is not listed for peers", dir->path);
        if (sandbox_ask(sandbox, dir->path, true, WANT_LISTING) || sandbox_await(sandbox))
            return -1;
    }
    run->saw_two_states |=
        dir->listing_seen_in == run->number && dir->listing_seen_id != dir->listing_id;
    bool is_same = dir->listing_seen_in == run->number && dir->listing_seen_id == dir->listing_id;
    run->wait_sample.repeated_polls += is_same && is_confirmed;
    if (!is_same && !is_confirmed)
        VEC_PUSH(run->observed.ids, dir->listing_id);
    dir->listing_seen_in = run->number;
    dir->listing_seen_id = dir->listing_id;
    return 0;
}
