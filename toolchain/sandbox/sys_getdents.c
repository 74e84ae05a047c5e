/* Lists a directory from the origin's names, which gives their order and needs nothing placed. What
 * the task removed is left out, and what it added comes last. */
#include "toolchain/sandbox/sys.h"

#include <dirent.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/sandbox/cache_trace.h"
#include "toolchain/sandbox/materialize.h"

/* A position is an offset into the names or, past their end, an index into the run's dirty_files.
 * So it stays good while the task changes the directory. The descriptor's offset holds it, and
 * above it the serial of the names, which may be replaced meanwhile. Some kernels allow only 31
 * bits. */
#define POSITION_BITS 22
#define SERIALS 256
/* The end of a directory that each of many processes lists differently. */
#define END_OFFSET (SERIALS << POSITION_BITS)

struct dir_reader {
    struct sandbox *sandbox;
    struct input_entry *dir;
    struct span names;
    uint32_t serial;
    bool is_old_form; /* getdents, which sanitizers call */
    size_t at, capacity;
    struct buf records;
};

static bool has_dirty_child(const struct sandbox_run *run, const struct input_entry *dir)
{
    for (size_t i = 0; i < run->dirty_files.count; i++)
        if (run->dirty_files.items[i].entry->parent == dir)
            return true;
    return false;
}

static off_t offset_of(const struct dir_reader *listing, size_t at)
{
    return (off_t)(at | listing->serial % SERIALS << POSITION_BITS);
}

/* A type of -1 adds nothing. False if there is no room. */
static bool add_record(struct dir_reader *listing, const char *name, int type, size_t next)
{
    size_t name_size = strlen(name) + 1;
    size_t size = (offsetof(struct dirent64, d_name) + name_size + 7) / 8 * 8;
    if (type >= 0 && listing->records.size + size > listing->capacity)
        return false;
    struct dirent64 record = {.d_ino = listing->at + 1,
                              .d_off = offset_of(listing, next),
                              .d_reclen = (unsigned short)size,
                              .d_type = (unsigned char)type};
    /* The old form has the name in the type's place, and the type in the last byte. */
    memcpy((char *)&record + offsetof(struct dirent64, d_name) - listing->is_old_form, name,
           name_size);
    if (listing->is_old_form)
        ((unsigned char *)&record)[size - 1] = (unsigned char)type;
    if (type >= 0)
        buf_append(&listing->records, &record, size);
    listing->at = next;
    return true;
}

static int placed_type(const struct sandbox *sandbox, const struct input_entry *entry)
{
    struct stat status;
    return materialize_stat(sandbox, entry, &status) ? (int)IFTODT(status.st_mode) : -1;
}

/* Returns whether it reached the end. */
static bool write_records(struct dir_reader *listing, bool has_changes)
{
    struct sandbox *sandbox = listing->sandbox;
    struct span names = listing->names;
    while (listing->at < names.size) {
        const char *name = (const char *)names.data + listing->at + 1;
        const struct input_entry *entry =
            has_changes ? input_tree_child(&sandbox->tree, listing->dir, name) : NULL;
        int type = entry && changes_is_dirty(sandbox, entry) ? placed_type(sandbox, entry)
                                                             : names.data[listing->at];
        if (!add_record(listing, name, type, listing->at + strlen(name) + 2))
            return false;
    }
    while (has_changes && listing->at - names.size < sandbox->run.dirty_files.count) {
        const struct input_entry *entry =
            sandbox->run.dirty_files.items[listing->at - names.size].entry;
        bool is_new = entry->parent == listing->dir && !fact_names_contain(names, entry->name);
        if (!add_record(listing, entry->name, is_new ? placed_type(sandbox, entry) : -1,
                        listing->at + 1))
            return false;
    }
    return true;
}

/* Of a stand-in for a directory of /proc. */
static void read_proc_names(struct sandbox *sandbox, const struct trap *trap,
                            struct input_entry *dir)
{
    char path[32];
    if (strcmp(dir->path, PROC_THREADS_DIR) != 0)
        text_format(path, sizeof path, "/proc/%d/fd", trap->call.pid);
    else
        text_format(path, sizeof path, "/proc/%d/task", sandbox->run.threads_listed_of);
    DIR *real = opendir(path);
    dir->names.size = 0;
    for (const struct dirent *entry; real && (entry = readdir(real));) {
        buf_append(&dir->names, &entry->d_type, 1);
        buf_append(&dir->names, entry->d_name, strlen(entry->d_name) + 1);
    }
    if (real)
        closedir(real);
}

static bool is_proc_dir(const struct input_entry *dir)
{
    return !strcmp(dir->path, PROC_THREADS_DIR) || !strcmp(dir->path, PROC_FDS_DIR);
}

/* As they are now, but not as an observation: other crates arrive all the time. */
static int ask_for_names(struct sandbox *sandbox, const struct input_entry *dir)
{
    if (sandbox_ask(sandbox, dir->path, true, WANT_LISTING) || sandbox_await(sandbox))
        return -1;
    return dir->names.size
               ? 0
               : run_fall_back(sandbox, "the directory %s is not listed for peers", dir->path);
}

static int pin_names(struct sandbox *sandbox, const struct trap *trap, struct input_entry *dir)
{
    if (is_proc_dir(dir))
        read_proc_names(sandbox, trap, dir);
    else if (rustc_quirks_lists_dependencies(sandbox, dir)) {
        if (ask_for_names(sandbox, dir))
            return -1;
    } else if (path_resolve_listing(sandbox, dir))
        return -1;
    else
        cache_trace_note(sandbox, dir, dir->path, ACCESS_LIST);
    if (span_equal(buf_span(&dir->names), buf_span(&dir->pinned[dir->pinned_serial % 2])))
        return 0;
    struct buf *pinned = &dir->pinned[++dir->pinned_serial % 2];
    pinned->size = 0;
    buf_append(pinned, dir->names.data, dir->names.size);
    return 0;
}

static bool take_position(struct dir_reader *listing, off_t offset)
{
    uint32_t latest = listing->dir->pinned_serial;
    uint32_t age = offset ? (latest - (uint32_t)(offset >> POSITION_BITS)) % SERIALS : 0;
    struct span names = listing->names = buf_span(&listing->dir->pinned[(latest - age) % 2]);
    size_t at = listing->at = (size_t)offset & ((1 << POSITION_BITS) - 1);
    listing->serial = latest - age;
    return age < 2 && (!at || at >= names.size || (!names.data[at - 1] && names.data[at + 1]));
}

static bool serve_from(struct sandbox *sandbox, const struct trap *trap, struct dir_reader *listing,
                       int fd, off_t offset, bool has_changes)
{
    if ((!offset && pin_names(sandbox, trap, listing->dir)) || !take_position(listing, offset))
        return false;
    bool is_whole = write_records(listing, has_changes);
    off_t next =
        is_whole && is_proc_dir(listing->dir) ? END_OFFSET : offset_of(listing, listing->at);
    return (is_whole || listing->records.size) && lseek(fd, next, SEEK_SET) == next &&
           trap_write(trap, trap->call.data.args[1], buf_span(&listing->records));
}

int sys_getdents(struct sandbox *sandbox, struct trap *trap)
{
    struct input_entry *dir = caller_entry(sandbox, trap, (int)trap->call.data.args[0]);
    if (!dir)
        return run_fall_back(sandbox, "it lists a directory that has no path");
    if (changes_is_dirty(sandbox, dir))
        return 0;
    bool has_changes = has_dirty_child(&sandbox->run, dir);
    if (has_changes && !sandbox->run.task.is_generic)
        return run_fall_back(sandbox, "it lists %s after writing there", dir->path);
    int fd = caller_dup_fd(trap, (int)trap->call.data.args[0]);
    off_t offset = fd < 0 ? -1 : lseek(fd, 0, SEEK_CUR);
    struct dir_reader listing = {sandbox, dir, .capacity = (unsigned)trap->call.data.args[2],
                                 .is_old_form = trap->call.data.nr != SYS_getdents64};
    bool is_served = offset == END_OFFSET ||
                     (offset >= 0 && serve_from(sandbox, trap, &listing, fd, offset, has_changes));
    file_close(fd);
    trap_return(trap, (int64_t)listing.records.size);
    buf_free(&listing.records);
    return is_served ? 0 : run_fall_back(sandbox, "it lists %s in an unusual way", dir->path);
}
