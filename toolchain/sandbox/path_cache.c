#include "toolchain/sandbox/path_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "toolchain/preload/path_hooks.h"
#include "toolchain/sandbox/cache_trace.h"
#include "toolchain/sandbox/materialize.h"
#include "toolchain/sandbox/path_resolve.h"

__asm__(".pushsection .rodata\n"
        ".globl shortcut_library, shortcut_library_end\n"
        ".hidden shortcut_library, shortcut_library_end\n"
        "shortcut_library: .incbin \"" SHORTCUT_BUILT "\"\n"
        "shortcut_library_end:\n"
        ".popsection");
extern const uint8_t shortcut_library[], shortcut_library_end[];

/* Returns a descriptor for writing a file that tasks cannot remove, and unless `is_writable` cannot
 * change either. Its own name is outside their root. */
static int share(struct sandbox *sandbox, const char *path, size_t size, bool is_writable,
                 struct err *err)
{
    const struct confinement *confinement = &sandbox->confinement;
    const char *name = path_name(path);
    int dir = openat(confinement->root_fd, "dev", O_PATH | O_CLOEXEC);
    int fd = openat(confinement->above_fd, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    int status = dir < 0 || fd < 0 || ftruncate(fd, (off_t)size) || mknodat(dir, name, S_IFREG, 0)
                     ? err_system(err, "%s", path)
                 : is_writable ? confine_bind_writable(fd, dir, name, err)
                               : confine_bind(confinement, fd, dir, name, err);
    if (dir >= 0)
        close(dir);
    if (status && fd >= 0)
        close(fd);
    place_fixed(sandbox, path);
    return status ? -1 : fd;
}

static int create_table(struct sandbox *sandbox, struct err *err)
{
    struct memo *memo = &sandbox->memo;
    memo->text_size = 1;
    memo->used_fd = share(sandbox, SHORTCUT_USED, MEMO_SLOTS, true, err);
    int fd =
        memo->used_fd < 0 ? -1 : share(sandbox, SHORTCUT_MEMO, sizeof *memo->table, false, err);
    if (fd < 0)
        return -1;
    memo->table = mmap(NULL, sizeof *memo->table, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    int status = memo->table == MAP_FAILED ? err_system(err, SHORTCUT_MEMO) : 0;
    close(fd);
    return status;
}

int memo_start(struct sandbox *sandbox, struct err *err)
{
    size_t size = (uintptr_t)shortcut_library_end - (uintptr_t)shortcut_library;
    int fd = share(sandbox, SHORTCUT_LIBRARY, size, false, err);
    if (fd < 0)
        return -1;
    int status = file_write_fd(fd, span_of(shortcut_library, size), err);
    close(fd);
    return status ? -1 : create_table(sandbox, err);
}

/* It would hide the open and realpath of any library that the origin preloads. */
bool memo_suits(struct sandbox *sandbox)
{
    struct found found;
    return SHORTCUT_IS_POSSIBLE && !sandbox->grafts.is_emulating && !sandbox->run.task.is_general &&
           !resolve(sandbox, sandbox->view.root, "/etc/ld.so.preload", true, USE_EXISTENCE,
                    &found) &&
           found.error;
}

void memo_void(struct sandbox *sandbox)
{
    sandbox->view.is_memo_void = true;
    sandbox->memo.table->is_void = 1;
}

void memo_follow(struct sandbox *sandbox)
{
    const struct entry *cwd = sandbox->run.cwd;
    sandbox->memo.table->dir = cwd ? cwd->fact.id : 0;
}

/* Half empty, so that a search soon ends. */
static bool is_full(const struct memo *memo)
{
    return memo->answers.count >= MEMO_SLOTS / 2 || memo->text_size + 2 * LIMIT_PATH > MEMO_TEXT;
}

struct place_in_table {
    uint32_t dir, slot;
};

/* False if the path is there already, or cannot be. */
static bool find_room(const struct sandbox *sandbox, const char *path, struct place_in_table *room)
{
    const struct memo *memo = &sandbox->memo;
    room->dir = path[0] == '/' ? 0 : memo->table->dir;
    return path[0] && (path[0] == '/' || room->dir) && memo->is_preloaded &&
           !sandbox->view.is_memo_void && !is_full(memo) && !graft_owns(sandbox, path) &&
           !memo_find(memo->table, room->dir, path, &room->slot);
}

/* The steps from `first_step` on are what the answer rests on, with the way to where it starts. */
static void remember(struct memo *memo, struct place_in_table room, struct entry *from,
                     const char *path, const char *answer, size_t first_step)
{
    size_t path_size = strlen(path) + 1, answer_size = strlen(answer) + 1;
    char *text = memo->table->text + memo->text_size;
    for (struct entry *above = from; above->parent; above = above->parent)
        VEC_PUSH(memo->steps, ((struct memo_step){above, above->fact.id}));
    memcpy(text, path, path_size);
    memcpy(text + path_size, answer, answer_size);
    memo->table->dirs[room.slot] = room.dir;
    memo->table->slots[room.slot] = memo->text_size;
    memo->text_size += path_size + answer_size;
    VEC_PUSH(memo->answers,
             ((struct memo_answer){room.slot, from, text, first_step, memo->steps.count}));
    for (size_t i = first_step; i < memo->steps.count; i++)
        memo->steps.items[i].entry->is_in_memo = true;
}

/* Whether the kernel would now open the path just as it would at home. */
static bool make_ready(struct sandbox *sandbox, const struct found *found)
{
    struct entry *entry = found->entry;
    /* An output is about to be written, which would void the whole memo. */
    if (found->rests_on_changes || entry->is_fixed || fact_name_is_volatile(entry->name))
        return false;
    if (found->error == ENOENT && place_current(entry) != PLACED_NOTHING)
        place_remove(sandbox, entry);
    if (found->error)
        return found->error == ENOENT;
    return found->kind == FACT_DIR || (found->kind == FACT_FILE && entry->fact.has_hash &&
                                       entry->fact.size <= MIB && !place_content(sandbox, entry));
}

int memo_resolve(struct sandbox *sandbox, struct entry *from, const char *path, const char **answer)
{
    struct memo *memo = &sandbox->memo;
    struct found found;
    struct place_in_table room;
    size_t first_step = memo->steps.count;
    uint32_t corrections = sandbox->view.corrections;
    memo->is_recording = true;
    int status = resolve(sandbox, from, path, true, USE_EXISTENCE, &found);
    memo->is_recording = false;
    *answer = status || found.error ? "" : found.entry->path;
    if (!status && find_room(sandbox, path, &room) && make_ready(sandbox, &found) &&
        corrections == sandbox->view.corrections)
        remember(memo, room, from, path, *answer, first_step);
    else
        memo->steps.count = first_step;
    return sandbox->run.is_abandoned ? -1 : found.error;
}

void memo_offer(struct sandbox *sandbox, const char *path)
{
    struct place_in_table room;
    const char *answer;
    struct entry *from = path[0] == '/' ? sandbox->view.root : sandbox->run.cwd;
    if (from && find_room(sandbox, path, &room))
        memo_resolve(sandbox, from, path, &answer);
}

void memo_collect(struct sandbox *sandbox)
{
    struct memo *memo = &sandbox->memo;
    struct err err;
    uint8_t used[MEMO_SLOTS];
    if (pread(memo->used_fd, used, sizeof used, 0) != sizeof used || ftruncate(memo->used_fd, 0) ||
        ftruncate(memo->used_fd, sizeof used)) {
        err_set(&err, "the task damaged " SHORTCUT_USED);
        run_fault(sandbox, &err);
        sandbox->is_spent = true;
        return;
    }
    for (size_t i = 0; i < memo->answers.count; i++) {
        const struct memo_answer *answer = &memo->answers.items[i];
        if (!used[answer->slot])
            continue;
        labels_note(sandbox, answer->from, answer->path,
                    (used[answer->slot] & SHORTCUT_RESOLVED ? PROBE_STATUS : 0) |
                        (used[answer->slot] & SHORTCUT_OPENED ? PROBE_READ : 0));
        for (size_t step = answer->first_step; step < answer->end_step; step++)
            resolve_observe(sandbox, memo->steps.items[step].entry, memo->steps.items[step].id);
    }
}

void memo_refresh(struct sandbox *sandbox)
{
    struct memo *memo = &sandbox->memo;
    if (!sandbox->view.is_memo_void && !is_full(memo))
        return;
    for (size_t i = 0; i < memo->steps.count; i++)
        memo->steps.items[i].entry->is_in_memo = false;
    memset(memo->table, 0, offsetof(struct memo_table, dirs));
    memo->steps.count = memo->answers.count = 0;
    memo->text_size = 1;
    sandbox->view.is_memo_void = false;
}
