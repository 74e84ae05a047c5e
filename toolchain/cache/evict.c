/* Keeps the local storage under its size limit. Nothing is held in memory for an entry: a sweep,
 * done in short steps, counts the files and remembers the oldest few thousand, which are then
 * evicted. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/str.h"
#include "toolchain/cache/local_storage_state.h"

#define STEP_NS 2000000
#define MOST_VICTIMS ((size_t)2048)
#define ABANDONED_AFTER_SECONDS 600
#define NO_GOAL UINT64_MAX

struct evict_victim {
    int64_t used_ns;
    char name[STORAGE_NAME_SIZE];
};

struct storage_sweep {
    DIR *listing;
    bool is_counted, purges, has_evicted;
    struct storage_usage usage;
    VEC(struct evict_victim) victims;
    int64_t too_recent_ns; /* there are enough victims older than this */
    size_t next_victim;
};

static bool is_result(const char *name)
{
    return strlen(name) == STORAGE_NAME_SIZE - 1;
}

/* Of files used together, a result goes before the manifests that lead to it. */
static int compare_victims(const void *left, const void *right)
{
    const struct evict_victim *a = left, *b = right;
    if (a->used_ns != b->used_ns)
        return a->used_ns < b->used_ns ? -1 : 1;
    return is_result(b->name) - is_result(a->name);
}

static void narrow_victims(struct storage_sweep *sweep)
{
    if (sweep->victims.count)
        qsort(sweep->victims.items, sweep->victims.count, sizeof(struct evict_victim),
              compare_victims);
    if (sweep->victims.count > MOST_VICTIMS) {
        sweep->victims.count = MOST_VICTIMS;
        sweep->too_recent_ns = sweep->victims.items[MOST_VICTIMS - 1].used_ns;
    }
}

static uint64_t disk_bytes(const struct stat *about)
{
    return MAX_OF((uint64_t)about->st_blocks * 512, (uint64_t)about->st_size);
}

static bool is_blocked(const struct local_storage *storage, const char *name)
{
    struct cache_record_header header;
    return is_result(name) && storage_file_read_header(storage, name, &header) &&
           storage_blocks(storage, &header.signer);
}

static void count_file(struct local_storage *storage, const char *name)
{
    struct storage_sweep *sweep = storage->sweep;
    int dir = dirfd(sweep->listing);
    bool is_temp = text_starts_with(name, STORAGE_TEMP_PREFIX);
    struct stat about;
    if ((!is_temp && !is_result(name) && strlen(name) != HASH_TEXT_SIZE - 1) ||
        fstatat(dir, name, &about, AT_SYMLINK_NOFOLLOW))
        return;
    bool is_unwanted = is_temp ? about.st_mtime + ABANDONED_AFTER_SECONDS < time(NULL)
                               : !storage->goal || (sweep->purges && is_blocked(storage, name));
    if ((is_unwanted && !unlinkat(dir, name, 0)) || is_temp)
        return;
    sweep->usage.bytes += disk_bytes(&about);
    sweep->usage.entries += is_result(name);
    struct evict_victim victim = {.used_ns = clock_nanoseconds(about.st_mtim)};
    if (victim.used_ns > sweep->too_recent_ns)
        return;
    text_copy(victim.name, sizeof victim.name, name);
    VEC_PUSH(sweep->victims, victim);
    if (sweep->victims.count == 2 * MOST_VICTIMS)
        narrow_victims(sweep);
}

/* A tenth is freed at a time, so that sweeps are rare. */
static void aim_below(struct local_storage *storage, uint64_t bytes)
{
    storage->goal = MIN_OF(storage->goal, bytes - bytes / 10);
}

static void finish_counting(struct local_storage *storage)
{
    struct storage_sweep *sweep = storage->sweep;
    narrow_victims(sweep);
    sweep->is_counted = true;
    storage->usage = sweep->usage;
    if (storage->usage.bytes > storage->cap)
        aim_below(storage, storage->cap);
}

static void evict(struct local_storage *storage, const struct evict_victim *victim)
{
    int dir = dirfd(storage->sweep->listing);
    struct stat about;
    if (fstatat(dir, victim->name, &about, AT_SYMLINK_NOFOLLOW) ||
        clock_nanoseconds(about.st_mtim) != victim->used_ns || unlinkat(dir, victim->name, 0))
        return;
    storage->usage.bytes -= MIN_OF(storage->usage.bytes, disk_bytes(&about));
    storage->usage.entries -= storage->usage.entries && is_result(victim->name);
    storage->sweep->has_evicted = true;
}

void storage_end_sweep(struct local_storage *storage)
{
    if (!storage->sweep)
        return;
    closedir(storage->sweep->listing);
    free(storage->sweep->victims.items);
    free(storage->sweep);
    storage->sweep = NULL;
}

static void start_sweep(struct local_storage *storage)
{
    DIR *listing = opendir(storage->dir);
    if (listing) {
        storage->sweep = mem_new(sizeof *storage->sweep);
        *storage->sweep = (struct storage_sweep){
            .listing = listing, .purges = storage->is_purge_due, .too_recent_ns = INT64_MAX};
    } else {
        storage->usage = (struct storage_usage){0};
        storage->goal = NO_GOAL;
    }
    storage->is_sweep_due = storage->is_purge_due = false;
}

static void sweep_one(struct local_storage *storage)
{
    struct storage_sweep *sweep = storage->sweep;
    if (!sweep->is_counted) {
        const struct dirent *file = readdir(sweep->listing);
        if (file)
            count_file(storage, file->d_name);
        else
            finish_counting(storage);
    } else if (storage->usage.bytes > storage->goal && sweep->next_victim < sweep->victims.count) {
        evict(storage, &sweep->victims.items[sweep->next_victim++]);
    } else {
        if (storage->usage.bytes > storage->goal && sweep->has_evicted)
            storage->is_sweep_due = true;
        else
            storage->goal = NO_GOAL;
        storage_end_sweep(storage);
    }
}

bool storage_evict_step(struct local_storage *storage)
{
    if (!storage->sweep && storage->is_sweep_due)
        start_sweep(storage);
    if (!storage->sweep)
        return false;
    int64_t until = clock_read_ns(CLOCK_MONOTONIC) + STEP_NS;
    do
        sweep_one(storage);
    while (storage->sweep && clock_read_ns(CLOCK_MONOTONIC) < until);
    return storage->sweep || storage->is_sweep_due;
}

struct storage_usage storage_trim(struct local_storage *storage, uint64_t most_bytes)
{
    storage_end_sweep(storage);
    storage->goal = most_bytes;
    storage->is_sweep_due = true;
    while (storage_evict_step(storage))
        continue;
    return storage->usage;
}

void storage_recount(struct local_storage *storage)
{
    storage->usage = (struct storage_usage){0};
    storage->is_sweep_due = true;
}

void storage_set_cap(struct local_storage *storage, uint64_t most_bytes)
{
    storage->is_sweep_due |= most_bytes < storage->cap;
    if (most_bytes > storage->cap)
        storage->goal = NO_GOAL;
    storage->cap = most_bytes;
}

void storage_note_growth(struct local_storage *storage, uint64_t bytes)
{
    storage->usage.bytes += bytes;
    if (storage->sweep)
        storage->sweep->usage.bytes += bytes;
    else if (storage->usage.bytes > storage->cap)
        storage->is_sweep_due = true;
}

/* A twentieth of the disk, or 1 GB, is left for everything else. */
static bool disk_has_space(const struct local_storage *storage, size_t size)
{
    struct statvfs disk;
    if (statvfs(storage->dir, &disk) && (mkdir(storage->dir, 0700) || statvfs(storage->dir, &disk)))
        return false;
    uint64_t reserve = MIN_OF((uint64_t)disk.f_blocks * disk.f_frsize / 20, GIB);
    return (!disk.f_blocks || (uint64_t)disk.f_bavail * disk.f_frsize >= reserve + size) &&
           (!disk.f_files || disk.f_favail >= disk.f_files / 50);
}

bool storage_admit(struct local_storage *storage, size_t size)
{
    if (size > storage->cap / 2)
        return false;
    if (!disk_has_space(storage, size)) {
        if (!storage->sweep && storage->usage.bytes) {
            aim_below(storage, storage->usage.bytes);
            storage->is_sweep_due = true;
        }
        return false;
    }
    /* Writers help, so that they cannot outrun the eviction by much. */
    if (storage->usage.bytes > storage->cap) {
        storage->is_sweep_due |= !storage->sweep;
        storage_evict_step(storage);
    }
    return storage->usage.bytes <= storage->cap + storage->cap / 4;
}
