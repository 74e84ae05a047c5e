/* The cap. Nothing is held in memory for an entry: a sweep, done in short steps, counts the files
 * and remembers the oldest few thousand, which are then evicted. */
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

struct victim {
    int64_t used_ns;
    char name[VAULT_NAME_SIZE];
};

struct vault_sweep {
    DIR *listing;
    bool is_counted, purges, has_evicted;
    struct vault_usage usage;
    VEC(struct victim) victims;
    int64_t too_recent_ns; /* there are enough victims older than this */
    size_t next_victim;
};

static bool is_result(const char *name)
{
    return strlen(name) == VAULT_NAME_SIZE - 1;
}

/* Of files used together, a result goes before the manifests that lead to it. */
static int compare_victims(const void *left, const void *right)
{
    const struct victim *a = left, *b = right;
    if (a->used_ns != b->used_ns)
        return a->used_ns < b->used_ns ? -1 : 1;
    return is_result(b->name) - is_result(a->name);
}

static void narrow_victims(struct vault_sweep *sweep)
{
    if (sweep->victims.count)
        qsort(sweep->victims.items, sweep->victims.count, sizeof(struct victim), compare_victims);
    if (sweep->victims.count > MOST_VICTIMS) {
        sweep->victims.count = MOST_VICTIMS;
        sweep->too_recent_ns = sweep->victims.items[MOST_VICTIMS - 1].used_ns;
    }
}

static uint64_t disk_bytes(const struct stat *about)
{
    return MAX_OF((uint64_t)about->st_blocks * 512, (uint64_t)about->st_size);
}

static bool is_shunned(const struct vault *vault, const char *name)
{
    struct vault_header header;
    return is_result(name) && vault_file_read_header(vault, name, &header) &&
           vault_shuns(vault, &header.signer);
}

static void count_file(struct vault *vault, const char *name)
{
    struct vault_sweep *sweep = vault->sweep;
    int dir = dirfd(sweep->listing);
    bool is_draft = text_starts_with(name, VAULT_DRAFT_PREFIX);
    struct stat about;
    if ((!is_draft && !is_result(name) && strlen(name) != HASH_TEXT_SIZE - 1) ||
        fstatat(dir, name, &about, AT_SYMLINK_NOFOLLOW))
        return;
    bool is_unwanted = is_draft ? about.st_mtime + ABANDONED_AFTER_SECONDS < time(NULL)
                                : !vault->goal || (sweep->purges && is_shunned(vault, name));
    if ((is_unwanted && !unlinkat(dir, name, 0)) || is_draft)
        return;
    sweep->usage.bytes += disk_bytes(&about);
    sweep->usage.entries += is_result(name);
    struct victim victim = {.used_ns = clock_nanoseconds(about.st_mtim)};
    if (victim.used_ns > sweep->too_recent_ns)
        return;
    text_copy(victim.name, sizeof victim.name, name);
    VEC_PUSH(sweep->victims, victim);
    if (sweep->victims.count == 2 * MOST_VICTIMS)
        narrow_victims(sweep);
}

/* A tenth is freed at a time, so that sweeps are rare. */
static void aim_below(struct vault *vault, uint64_t bytes)
{
    vault->goal = MIN_OF(vault->goal, bytes - bytes / 10);
}

static void finish_counting(struct vault *vault)
{
    struct vault_sweep *sweep = vault->sweep;
    narrow_victims(sweep);
    sweep->is_counted = true;
    vault->usage = sweep->usage;
    if (vault->usage.bytes > vault->cap)
        aim_below(vault, vault->cap);
}

static void evict(struct vault *vault, const struct victim *victim)
{
    int dir = dirfd(vault->sweep->listing);
    struct stat about;
    if (fstatat(dir, victim->name, &about, AT_SYMLINK_NOFOLLOW) ||
        clock_nanoseconds(about.st_mtim) != victim->used_ns || unlinkat(dir, victim->name, 0))
        return;
    vault->usage.bytes -= MIN_OF(vault->usage.bytes, disk_bytes(&about));
    vault->usage.entries -= vault->usage.entries && is_result(victim->name);
    vault->sweep->has_evicted = true;
}

void vault_end_sweep(struct vault *vault)
{
    if (!vault->sweep)
        return;
    closedir(vault->sweep->listing);
    free(vault->sweep->victims.items);
    free(vault->sweep);
    vault->sweep = NULL;
}

static void start_sweep(struct vault *vault)
{
    DIR *listing = opendir(vault->dir);
    if (listing) {
        vault->sweep = mem_new(sizeof *vault->sweep);
        *vault->sweep = (struct vault_sweep){
            .listing = listing, .purges = vault->is_purge_due, .too_recent_ns = INT64_MAX};
    } else {
        vault->usage = (struct vault_usage){0};
        vault->goal = NO_GOAL;
    }
    vault->is_sweep_due = vault->is_purge_due = false;
}

static void sweep_one(struct vault *vault)
{
    struct vault_sweep *sweep = vault->sweep;
    if (!sweep->is_counted) {
        const struct dirent *file = readdir(sweep->listing);
        if (file)
            count_file(vault, file->d_name);
        else
            finish_counting(vault);
    } else if (vault->usage.bytes > vault->goal && sweep->next_victim < sweep->victims.count) {
        evict(vault, &sweep->victims.items[sweep->next_victim++]);
    } else {
        if (vault->usage.bytes > vault->goal && sweep->has_evicted)
            vault->is_sweep_due = true;
        else
            vault->goal = NO_GOAL;
        vault_end_sweep(vault);
    }
}

bool vault_tidy(struct vault *vault)
{
    if (!vault->sweep && vault->is_sweep_due)
        start_sweep(vault);
    if (!vault->sweep)
        return false;
    int64_t until = clock_read_ns(CLOCK_MONOTONIC) + STEP_NS;
    do
        sweep_one(vault);
    while (vault->sweep && clock_read_ns(CLOCK_MONOTONIC) < until);
    return vault->sweep || vault->is_sweep_due;
}

struct vault_usage vault_trim(struct vault *vault, uint64_t most_bytes)
{
    vault_end_sweep(vault);
    vault->goal = most_bytes;
    vault->is_sweep_due = true;
    while (vault_tidy(vault))
        continue;
    return vault->usage;
}

void vault_recount(struct vault *vault)
{
    vault->usage = (struct vault_usage){0};
    vault->is_sweep_due = true;
}

void vault_set_cap(struct vault *vault, uint64_t most_bytes)
{
    vault->is_sweep_due |= most_bytes < vault->cap;
    if (most_bytes > vault->cap)
        vault->goal = NO_GOAL;
    vault->cap = most_bytes;
}

void vault_note_growth(struct vault *vault, uint64_t bytes)
{
    vault->usage.bytes += bytes;
    if (vault->sweep)
        vault->sweep->usage.bytes += bytes;
    else if (vault->usage.bytes > vault->cap)
        vault->is_sweep_due = true;
}

/* A twentieth of the disk, or 1 GB, is left for everything else. */
static bool disk_has_room(const struct vault *vault, size_t size)
{
    struct statvfs disk;
    if (statvfs(vault->dir, &disk) && (mkdir(vault->dir, 0700) || statvfs(vault->dir, &disk)))
        return false;
    uint64_t reserve = MIN_OF((uint64_t)disk.f_blocks * disk.f_frsize / 20, GIB);
    return (!disk.f_blocks || (uint64_t)disk.f_bavail * disk.f_frsize >= reserve + size) &&
           (!disk.f_files || disk.f_favail >= disk.f_files / 50);
}

bool vault_admit(struct vault *vault, size_t size)
{
    if (size > vault->cap / 2)
        return false;
    if (!disk_has_room(vault, size)) {
        if (!vault->sweep && vault->usage.bytes) {
            aim_below(vault, vault->usage.bytes);
            vault->is_sweep_due = true;
        }
        return false;
    }
    /* Writers help, so that they cannot outrun the eviction by much. */
    if (vault->usage.bytes > vault->cap) {
        vault->is_sweep_due |= !vault->sweep;
        vault_tidy(vault);
    }
    return vault->usage.bytes <= vault->cap + vault->cap / 4;
}
