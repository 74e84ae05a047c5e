#include "toolchain/sandbox/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "toolchain/files/walk.h"
#include "toolchain/sandbox/changes.h"
#include "toolchain/sandbox/memo.h"
#include "toolchain/sandbox/place.h"

/* A fact can be taken back between the answer and its use. */
#define MOST_ASKS 2

struct lookup {
    struct sandbox *sandbox;
    bool follow;
    enum use use;
    bool met_changes;
    struct walk walk;
    char target[LIMIT_PATH]; /* of the link that was last stepped on */
};

bool resolve_is_touched(const struct sandbox *sandbox, const struct entry *entry)
{
    while (entry && entry->touched_in != sandbox->run.number)
        entry = entry->parent;
    return entry != NULL;
}

int resolve_observe(struct sandbox *sandbox, struct entry *entry, uint32_t id)
{
    struct run *run = &sandbox->run;
    if (sandbox->memo.is_recording)
        VEC_PUSH(sandbox->memo.steps, ((struct memo_step){entry, id}));
    if (entry->is_fixed || (entry->seen_in == run->number && entry->seen_id == id))
        return 0;
    if (run->seen.ids.count + run->seen.absent.count >= LIMIT_OBSERVATIONS)
        return run_unfit(sandbox, "it looked at more than %d paths", LIMIT_OBSERVATIONS);
    run->saw_two_states |=
        entry->seen_in == run->number && (entry->seen_id || entry->fact.kind != FACT_ABSENT);
    entry->seen_in = run->number;
    entry->seen_id = id;
    if (id && entry->fact.mtime_ns >= run->started_ns)
        VEC_PUSH(run->late_times, entry->fact.mtime_ns);
    if (id)
        VEC_PUSH(run->seen.ids, id);
    else
        strings_add(&run->seen.absent, entry->path);
    return 0;
}

/* A general task may well read what it has appended to. */
static bool needs_content(const struct sandbox *sandbox, enum use use)
{
    return use == USE_READ || use == USE_MODIFY ||
           (use == USE_APPEND && sandbox->run.task.is_general);
}

static bool is_known(const struct sandbox *sandbox, struct entry *entry, enum use use)
{
    const struct fact *fact = &entry->fact;
    /* A compiler's temporary name is taken to be free; the origin checks that like any other. */
    if (fact->kind == FACT_UNKNOWN)
        return view_infers_absence(entry) ||
               (use == USE_CREATE && !entry->must_ask && !sandbox->run.task.is_general);
    if (fact->kind == FACT_OPAQUE)
        return fact->mode && use == USE_EXISTENCE;
    return fact->kind != FACT_FILE || fact->has_hash || !needs_content(sandbox, use);
}

static int learn(struct lookup *lookup, struct entry *entry, enum use use)
{
    for (int asks = 0; !is_known(lookup->sandbox, entry, use); asks++) {
        char path[LIMIT_PATH];
        if (asks == MOST_ASKS ||
            !text_format(path, sizeof path, "%s%s", entry->path, lookup->walk.rest))
            return run_unfit(lookup->sandbox, "%s is not served to peers", entry->path);
        if (sandbox_ask(lookup->sandbox, path, lookup->follow,
                        needs_content(lookup->sandbox, lookup->use) ? WANT_CONTENT : WANT_STATUS))
            return -1;
        place_anticipate(lookup->sandbox, entry);
        if (sandbox_await(lookup->sandbox))
            return -1;
    }
    return resolve_observe(lookup->sandbox, entry,
                           entry->fact.kind == FACT_UNKNOWN ? 0 : entry->fact.id);
}

/* /proc, /sys and devices describe a machine, and the task is not on its own. */
static bool belongs_to_machine(const struct entry *entry)
{
    const struct entry *folder = entry->parent;
    if (folder->is_fixed)
        return !entry->is_fixed && strcmp(entry->name, "shm") != 0;
    return !folder->parent && (!strcmp(entry->name, "proc") || !strcmp(entry->name, "sys"));
}

static void look_in_sandbox(struct lookup *lookup, struct found *found)
{
    struct stat status;
    int fd = place_open(lookup->sandbox, found->entry, O_PATH | O_NOFOLLOW);
    found->kind = fd < 0 || fstat(fd, &status) ? FACT_ABSENT
                  : S_ISDIR(status.st_mode)    ? FACT_FOLDER
                  : S_ISLNK(status.st_mode)    ? FACT_LINK
                                               : FACT_FILE;
    ssize_t length =
        found->kind == FACT_LINK ? readlinkat(fd, "", lookup->target, LIMIT_PATH - 1) : 0;
    lookup->target[length > 0 ? length : 0] = '\0';
    found->error = found->kind == FACT_ABSENT ? ENOENT : 0;
    if (fd >= 0)
        close(fd);
}

/* The origin checks that the folder has been made, and that all which was sought in it is absent.
 */
static int step_by_assumption(struct lookup *lookup, struct found *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    found->rests_on_changes = lookup->met_changes = true;
    if (found->entry->assumed_in == sandbox->run.number) {
        found->kind = FACT_FOLDER;
        return place_folder(sandbox, found->entry);
    }
    found->kind = FACT_ABSENT;
    found->error = ENOENT;
    return resolve_observe(sandbox, found->entry, 0);
}

void resolve_assume_folders(struct sandbox *sandbox)
{
    const struct strings *paths = &sandbox->run.task.assumed_folders;
    for (size_t i = 0; i < paths->count; i++) {
        struct entry *entry = view_find(&sandbox->view, paths->items[i]);
        if (!entry || !entry->parent || entry->fact.kind > FACT_ABSENT)
            continue;
        entry->assumed_in = sandbox->run.number;
        if (entry->is_in_memo)
            memo_void(sandbox);
    }
}

static int step(struct lookup *lookup, struct entry *folder, struct found *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct entry *entry = view_child(&sandbox->view, folder, lookup->walk.name);
    if (!entry)
        return run_unfit(sandbox, "it used too many paths, or too long a one");
    if (graft_hides(sandbox, entry, lookup->walk.rest)) {
        *found = (struct found){.error = ENOENT, .entry = entry, .kind = FACT_ABSENT};
        return 0;
    }
    if (belongs_to_machine(entry))
        return run_unfit(sandbox, "it reads %s%s, which differs from PC to PC", entry->path,
                         lookup->walk.rest);
    *found = (struct found){.entry = entry};
    lookup->met_changes |= resolve_is_touched(sandbox, entry);
    found->rests_on_changes = lookup->met_changes;
    if (resolve_is_touched(sandbox, entry)) {
        look_in_sandbox(lookup, found);
        return 0;
    }
    if (entry->assumed_in == sandbox->run.number || folder->assumed_in == sandbox->run.number)
        return step_by_assumption(lookup, found);
    if (!entry->is_fixed &&
        learn(lookup, entry, lookup->walk.is_last ? lookup->use : USE_EXISTENCE))
        return -1;
    found->kind = entry->fact.kind == FACT_UNKNOWN ? FACT_ABSENT : entry->fact.kind;
    if (found->kind == FACT_ABSENT)
        found->error = entry->fact.kind == FACT_ABSENT ? entry->fact.error : ENOENT;
    if (found->kind == FACT_LINK)
        text_copy(lookup->target, sizeof lookup->target, entry->fact.target);
    return found->kind == FACT_FOLDER || found->kind == FACT_LINK ? place_status(sandbox, entry)
                                                                  : 0;
}

/* Where the origin's content was not needed, the sandbox has zeros, which must never be read. */
static int guard_stub(const struct lookup *lookup, const struct entry *entry)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct touch *touch = changes_find(sandbox, entry);
    if (!touch || lookup->use == USE_STATUS || lookup->use == USE_CREATE ||
        (touch->only_appends && lookup->use == USE_APPEND))
        return 0;
    if (touch->only_appends && sandbox->run.task.is_general) {
        touch->only_appends = lookup->use == USE_READ;
        return 0;
    }
    if (touch->only_appends)
        return run_unfit(sandbox, "it both appends to and reuses %s", entry->path);
    if (lookup->use != USE_DISCARD && lookup->use != USE_REMOVE &&
        changes_is_unchanged_stub(sandbox, touch))
        return run_unfit(sandbox, "it used %s after failing to replace it", entry->path);
    return 0;
}

static int prepare_for_change(struct lookup *lookup, struct found *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct entry *entry = found->entry;
    if (found->kind != FACT_ABSENT && lookup->use == USE_CREATE) {
        found->error = EEXIST;
        return 0;
    }
    bool is_general = sandbox->run.task.is_general;
    if (found->kind == FACT_FOLDER)
        return is_general ? 0 : run_unfit(sandbox, "it changes the folder %s", entry->path);
    if (is_general && found->kind == FACT_FILE && entry->fact.inode && lookup->use != USE_REMOVE)
        return run_unfit(sandbox, "it changes %s, which has other hard links", entry->path);
    sandbox->run.reads_output |= entry->read_in == sandbox->run.number || entry->is_in_memo ||
                                 lookup->use == USE_MODIFY || lookup->use == USE_APPEND;
    if (entry->is_in_memo)
        memo_void(sandbox);
    if (found->kind == FACT_ABSENT && place_current(entry) != PLACED_NOTHING)
        place_remove(sandbox, entry);
    if (found->kind == FACT_FILE &&
        place_writable(sandbox, entry, needs_content(sandbox, lookup->use)))
        return -1;
    return changes_note(sandbox, entry, lookup->use == USE_APPEND);
}

static int prepare(struct lookup *lookup, struct found *found)
{
    struct sandbox *sandbox = lookup->sandbox;
    struct entry *entry = found->entry;
    bool changes = lookup->use >= USE_CREATE;
    if (lookup->use == USE_READ)
        entry->read_in = sandbox->run.number;
    if (changes && graft_hides(sandbox, entry, ""))
        found->error = EROFS;
    if (changes && found->error == ENOENT)
        found->error = 0;
    if (changes && entry->is_fixed && text_starts_with(entry->name, "mesh-"))
        found->error = EROFS;
    if (found->error || entry->is_fixed || lookup->use == USE_EXISTENCE)
        return 0;
    if (resolve_is_touched(sandbox, entry))
        return guard_stub(lookup, entry);
    if (changes)
        return prepare_for_change(lookup, found);
    if (found->kind == FACT_FILE && lookup->use == USE_READ)
        return place_content(sandbox, entry);
    return found->kind == FACT_FILE ? place_status(sandbox, entry) : 0;
}

int resolve(struct sandbox *sandbox, struct entry *from, const char *path, bool follow,
            enum use use, struct found *found)
{
    struct lookup lookup;
    struct walk *walk = &lookup.walk;
    lookup.sandbox = sandbox;
    lookup.follow = follow;
    lookup.use = use;
    lookup.met_changes = false;
    walk_start(walk, path);
    *found =
        (struct found){.entry = path[0] == '/' ? sandbox->view.root : from, .kind = FACT_FOLDER};
    while (walk_next(walk)) {
        struct entry *folder = found->entry;
        if (!strcmp(walk->name, "..")) {
            found->entry = folder->parent ? folder->parent : folder;
            continue;
        }
        if (step(&lookup, folder, found))
            return -1;
        if (found->kind == FACT_LINK && (follow || walk->needs_folder)) {
            walk_follow(walk, lookup.target);
            *found = (struct found){.entry = lookup.target[0] == '/' ? sandbox->view.root : folder,
                                    .kind = FACT_FOLDER};
        } else if (found->kind != FACT_FOLDER && walk->needs_folder) {
            found->error = found->error ? found->error : ENOTDIR;
            if (!walk->is_last)
                return 0;
        }
    }
    if (walk->error)
        return run_unfit(sandbox, "%s: %s", path, strerror(walk->error));
    found->rests_on_changes = lookup.met_changes;
    return prepare(&lookup, found);
}

int resolve_listing(struct sandbox *sandbox, struct entry *folder)
{
    struct run *run = &sandbox->run;
    for (int asks = 0; !folder->listing_id; asks++) {
        if (asks == MOST_ASKS || folder->is_fixed)
            return run_unfit(sandbox, "the folder %s is not listed for peers", folder->path);
        if (sandbox_ask(sandbox, folder->path, true, WANT_LISTING) || sandbox_await(sandbox))
            return -1;
    }
    run->saw_two_states |=
        folder->listing_seen_in == run->number && folder->listing_seen_id != folder->listing_id;
    if (folder->listing_seen_in != run->number || folder->listing_seen_id != folder->listing_id)
        VEC_PUSH(run->seen.ids, folder->listing_id);
    folder->listing_seen_in = run->number;
    folder->listing_seen_id = folder->listing_id;
    return 0;
}
