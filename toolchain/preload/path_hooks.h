/* What the supervisor shares with the library that it preloads into tasks. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PATH_HOOKS_LIBRARY "/dev/mesh-path-hooks.so"
#define PATH_HOOKS_TABLE "/dev/mesh-path-cache"
/* A byte for each slot, in which a task says how it reused it. The supervisor never maps this. */
#define PATH_HOOKS_USED "/dev/mesh-used"
#define PATH_HOOKS_RESOLVED 1
#define PATH_HOOKS_OPENED 2

/* readlinkat on this descriptor asks for a whole realpath. It returns an errno, or 0 having
 * written the path. */
#define PATH_HOOKS_FD (-6374)
/* In the half of openat's flags that the kernel ignores, lets the call through the filter. A spare
 * argument would not do: it could linger in its register for a later call. A task that abuses this
 * reaches nothing outside the sandbox. */
#define PATH_HOOKS_PASS 0x6d65736800000000
#define PATH_HOOKS_IS_POSSIBLE (sizeof(long) == 8)

#define PATH_CACHE_SLOTS 16384
#define PATH_CACHE_TEXT (1 << 20)

/* Paths that an origin's tasks have looked for, and that the kernel may now open without a trap.
 * During a task it is only added to. Tasks see it on a read-only mount. */
struct path_cache_table {
    _Atomic uint32_t is_stale;
    _Atomic uint32_t dir; /* stands for the task's working directory; 0 if it may have left it */
    _Atomic uint32_t slots[PATH_CACHE_SLOTS]; /* offsets into `text`, or 0 */
    uint32_t dirs[PATH_CACHE_SLOTS];          /* where a relative path starts; else 0 */
    char text[PATH_CACHE_TEXT];               /* the path, then where it leads or "" for ENOENT */
};

static inline bool path_hooks_can_open(int open_flags)
{
    return !(open_flags & ~(O_NOCTTY | O_CLOEXEC));
}

/* Gives the slot that holds the path or, returning false, the empty one where it belongs. */
static inline bool path_cache_find(const struct path_cache_table *table, uint32_t dir,
                                   const char *path, uint32_t *slot)
{
    uint32_t hash = 2166136261U + dir;
    for (const char *at = path; *at; at++)
        hash = (hash ^ (uint8_t)*at) * 16777619U;
    *slot = (hash ^ hash >> 15) % PATH_CACHE_SLOTS;
    for (uint32_t at; (at = table->slots[*slot]); *slot = (*slot + 1) % PATH_CACHE_SLOTS)
        if (table->dirs[*slot] == dir && !strcmp(table->text + at, path))
            return true;
    return false;
}
