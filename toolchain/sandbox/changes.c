#include "toolchain/sandbox/changes.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "toolchain/sandbox/materialize.h"

int changes_note(struct sandbox *sandbox, struct entry *entry, bool only_appends)
{
    struct run *run = &sandbox->run;
    struct touch touch = {.entry = entry,
                          .before = place_current(entry),
                          .only_appends = only_appends,
                          .hash = entry->fact.hash,
                          .noted_ns = clock_read_ns(CLOCK_REALTIME_COARSE),
                          .may_exist = run->is_making_parents,
                          .fact_id = entry->fact.id,
                          .blocks = entry->fact.blocks,
                          .traits = entry->placed_traits};
    if (run->touches.count == LIMIT_CHANGES)
        return run_unfit(sandbox, "it changed more than %d files", LIMIT_CHANGES);
    if (touch.before != PLACED_NOTHING && !place_look(sandbox, entry, &touch.status))
        return run_unfit(sandbox, "%s vanished from the sandbox", entry->path);
    /* Writing would reach its other names, which are taken to be untouched. */
    if (S_ISREG(touch.status.st_mode) && touch.status.st_nlink > 1)
        return run_unfit(sandbox, "it changes %s, which it also reads by another name",
                         entry->path);
    entry->touched_in = entry->noted_in = run->number;
    entry->touch_index = (uint32_t)run->touches.count;
    entry->placed_id = 0;
    VEC_PUSH(run->touches, touch);
    if (touch.before != PLACED_NOTHING)
        table_put(&run->sources, span_of(&touch.status.st_ino, sizeof touch.status.st_ino), entry);
    return 0;
}

struct touch *changes_find(const struct sandbox *sandbox, const struct entry *entry)
{
    const struct run *run = &sandbox->run;
    return entry->noted_in == run->number ? &run->touches.items[entry->touch_index] : NULL;
}

const struct touch *changes_find_source(const struct sandbox *sandbox, const struct stat *status)
{
    const struct entry *entry =
        table_get(&sandbox->run.sources, span_of(&status->st_ino, sizeof status->st_ino));
    return entry ? changes_find(sandbox, entry) : NULL;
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

bool changes_keep_content(const struct sandbox *sandbox, const struct touch *touch,
                          const struct entry *now_at, const struct stat *now)
{
    if (touch->before == PLACED_NOTHING || now->st_ino != touch->status.st_ino ||
        now->st_size != touch->status.st_size)
        return false;
    bool keeps_time = clock_nanoseconds(now->st_mtim) == clock_nanoseconds(touch->status.st_mtim);
    if (touch->before == PLACED_LINK || !sandbox->run.task.is_general)
        return keeps_time || touch->before == PLACED_LINK;
    /* A general task can put the time back. */
    if (touch->before == PLACED_STUB)
        return keeps_time && !now->st_blocks;
    struct hash hash;
    int fd = place_open(sandbox, now_at, O_RDONLY | O_NONBLOCK);
    bool is_same = fd >= 0 && !hash_file(fd, &hash, NULL) && hash_equal(&hash, &touch->hash);
    if (fd >= 0)
        close(fd);
    return is_same;
}

bool changes_is_unchanged_stub(const struct sandbox *sandbox, const struct touch *touch)
{
    struct stat now;
    return touch->before == PLACED_STUB && touch->status.st_size &&
           place_look(sandbox, touch->entry, &now) &&
           changes_keep_content(sandbox, touch, touch->entry, &now);
}

int changes_check_room(struct sandbox *sandbox, uint64_t wanted)
{
    struct statvfs volume;
    if (fstatvfs(sandbox->confinement.root_fd, &volume) ||
        (volume.f_bfree > 16 + wanted / volume.f_bsize && volume.f_ffree))
        return 0;
    sandbox->is_spent = true;
    return run_unfit(sandbox, "it filled the sandbox's disk");
}

void changes_undo(struct sandbox *sandbox)
{
    /* Such a directory gets its mode back when it is next used. */
    for (size_t i = 0; i < sandbox->run.retouches.count; i++)
        sandbox->run.retouches.items[i].entry->placed_id = 0;
    for (size_t i = 0; i < sandbox->run.touches.count; i++)
        place_remove(sandbox, sandbox->run.touches.items[i].entry);
}
