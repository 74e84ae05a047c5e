/* What the supervisor shares with the library that it preloads into tasks. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PATH_HOOKS_LIBRARY "/dev/mesh-path-hooks.so"
#define PATH_HOOKS_TABLE "/dev/mesh-path-cache"
/* A struct path_cache_use. The supervisor never maps this. */
#define PATH_HOOKS_USED "/dev/mesh-used"
#define PATH_HOOKS_RESOLVED 1
#define PATH_HOOKS_OPENED 2
#define PATH_HOOKS_FILTERED 4

/* readlinkat on this descriptor asks for a whole realpath. It returns an errno, or 0 having
 * written the path. */
#define PATH_HOOKS_FD (-6374)
/* In the half of openat's flags that the kernel ignores, lets the call through the filter. A spare
 * argument would not do: it could linger in its register for a later call. A task that abuses this
 * reaches nothing outside the sandbox. */
#define PATH_HOOKS_PASS 0x6d65736800000000
#define PATH_HOOKS_IS_POSSIBLE (sizeof(long) == 8)

#define PATH_CACHE_SLOTS 32768
#define PATH_CACHE_TEXT (4 << 20)
#define PATH_CACHE_MISSES (1 << 19)
/* Added to `dir`, for the entry of a directory as it is spelled before a name: "" or "src/". In
 * place of where it leads it has a filter, with '1' at the path_cache_bucket of each name that it
 * holds. Hundreds of include directories make more misses than the table could hold one by one. */
#define PATH_CACHE_FILTER 0x80000000U

/* Paths that an origin's tasks have looked for, and that the kernel may now open without a trap.
 * During a task it is only added to. Tasks see it on a read-only mount. */
struct path_cache_table {
    _Atomic uint32_t is_stale, has_filters;
    _Atomic uint32_t dir; /* stands for the task's working directory; 0 if it may have left it */
    _Atomic uint32_t slots[PATH_CACHE_SLOTS]; /* offsets into `text`, or 0 */
    uint32_t dirs[PATH_CACHE_SLOTS];          /* where a relative path starts; else 0 */
    char text[PATH_CACHE_TEXT];               /* the path, then where it leads or "" for ENOENT */
};

/* A name that a filter showed to be absent. */
struct path_cache_miss {
    uint32_t slot;
    char name[60];
};

/* What a task took from the table. */
struct path_cache_use {
    _Atomic uint8_t slots[PATH_CACHE_SLOTS]; /* how it reused each */
    _Atomic uint32_t miss_count;
    struct path_cache_miss misses[PATH_CACHE_MISSES];
};

static inline uint32_t path_cache_hash(uint32_t seed, const char *text)
{
    uint32_t hash = 2166136261U + seed;
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * 16777619U;
    return hash ^ hash >> 15;
}

static inline size_t path_cache_bucket(const char *name, size_t filter_size)
{
    return path_cache_hash(0, name) % filter_size;
}

static inline bool path_hooks_can_open(int open_flags)
{
    return !(open_flags & ~(O_NOCTTY | O_CLOEXEC));
}

/* Gives the slot that holds the path or, returning false, the empty one where it belongs. */
static inline bool path_cache_find(const struct path_cache_table *table, uint32_t dir,
                                   const char *path, uint32_t *slot)
{
    *slot = path_cache_hash(dir, path) % PATH_CACHE_SLOTS;
    for (uint32_t at; (at = table->slots[*slot]); *slot = (*slot + 1) % PATH_CACHE_SLOTS)
        if (table->dirs[*slot] == dir && !strcmp(table->text + at, path))
            return true;
    return false;
}
