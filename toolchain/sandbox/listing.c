#include "toolchain/sandbox/listing.h"

#include <dirent.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "toolchain/sandbox/labels.h"
#include "toolchain/sandbox/place.h"

/* A position is an offset into the names or, past their end, an index into the run's touches. So it
 * stays good while the task changes the folder. The descriptor's offset holds it. */
struct listing {
    struct sandbox *sandbox;
    struct entry *folder;
    size_t at, room;
    struct buf records;
};

static bool has_touched_child(const struct run *run, const struct entry *folder)
{
    for (size_t i = 0; i < run->touches.count; i++)
        if (run->touches.items[i].entry->parent == folder)
            return true;
    return false;
}

/* A type of -1 adds nothing. False if there is no room. */
static bool add_record(struct listing *listing, const char *name, int type, size_t next)
{
    size_t name_size = strlen(name) + 1;
    size_t size = (offsetof(struct dirent64, d_name) + name_size + 7) / 8 * 8;
    if (type >= 0 && listing->records.size + size > listing->room)
        return false;
    struct dirent64 record = {.d_ino = listing->at + 1,
                              .d_off = (off64_t)next,
                              .d_reclen = (unsigned short)size,
                              .d_type = (unsigned char)type};
    memcpy(record.d_name, name, name_size);
    if (type >= 0)
        buf_append(&listing->records, &record, size);
    listing->at = next;
    return true;
}

static int placed_type(const struct sandbox *sandbox, const struct entry *entry)
{
    struct stat status;
    return place_look(sandbox, entry, &status) ? (int)IFTODT(status.st_mode) : -1;
}

/* Returns whether it reached the end. */
static bool write_records(struct listing *listing, bool has_changes)
{
    struct sandbox *sandbox = listing->sandbox;
    struct span names = buf_span(&listing->folder->names);
    while (listing->at < names.size) {
        const char *name = (const char *)names.data + listing->at + 1;
        const struct entry *entry =
            has_changes ? view_child(&sandbox->view, listing->folder, name) : NULL;
        int type = entry && resolve_is_touched(sandbox, entry) ? placed_type(sandbox, entry)
                                                               : names.data[listing->at];
        if (!add_record(listing, name, type, listing->at + strlen(name) + 2))
            return false;
    }
    while (has_changes && listing->at - names.size < sandbox->run.touches.count) {
        const struct entry *entry = sandbox->run.touches.items[listing->at - names.size].entry;
        bool is_new = entry->parent == listing->folder && !fact_names_contain(names, entry->name);
        if (!add_record(listing, entry->name, is_new ? placed_type(sandbox, entry) : -1,
                        listing->at + 1))
            return false;
    }
    return true;
}

static bool is_position(struct span names, off_t at)
{
    if (at <= 0 || (size_t)at >= names.size)
        return at >= 0;
    return !names.data[at - 1] && names.data[at + 1];
}

int listing_serve(struct trap *trap)
{
    struct sandbox *sandbox = trap->sandbox;
    struct entry *folder = trap_entry_of(trap, (int)trap->call.data.args[0]);
    if (!folder)
        return run_unfit(sandbox, "it lists a folder that has no path");
    if (resolve_is_touched(sandbox, folder))
        return 0;
    bool has_changes = has_touched_child(&sandbox->run, folder);
    if (has_changes && !sandbox->run.task.is_general)
        return run_unfit(sandbox, "it lists %s after writing there", folder->path);
    if (resolve_listing(sandbox, folder))
        return -1;
    labels_note(sandbox, folder, folder->path, PROBE_LIST);
    int fd = trap_borrow(trap, (int)trap->call.data.args[0]);
    off_t at = fd < 0 ? -1 : lseek(fd, 0, SEEK_CUR);
    struct listing listing = {sandbox, folder, (size_t)at, (unsigned)trap->call.data.args[2], {0}};
    bool is_served = is_position(buf_span(&folder->names), at) &&
                     (write_records(&listing, has_changes) || listing.records.size) &&
                     lseek(fd, (off_t)listing.at, SEEK_SET) == (off_t)listing.at &&
                     trap_write(trap, trap->call.data.args[1], buf_span(&listing.records));
    if (fd >= 0)
        close(fd);
    trap_return(trap, (int64_t)listing.records.size);
    buf_free(&listing.records);
    return is_served ? 0 : run_unfit(sandbox, "it lists %s in an unusual way", folder->path);
}
