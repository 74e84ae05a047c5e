/* What the supervisor shares with the library that it preloads into tasks. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SHORTCUT_LIBRARY "/dev/mesh-shortcut.so"
#define SHORTCUT_MEMO "/dev/mesh-memo"
/* A byte for each slot, in which a task says how it reused it. The supervisor never maps this. */
#define SHORTCUT_USED "/dev/mesh-used"
#define SHORTCUT_RESOLVED 1
#define SHORTCUT_OPENED 2

/* readlinkat on this descriptor asks for a whole realpath. It returns an errno, or 0 having
 * written the path. */
#define SHORTCUT_FD (-6374)
/* In the half of openat's flags that the kernel ignores, lets the call through the filter. A spare
 * argument would not do: it could linger in its register for a later call. A task that abuses this
 * reaches nothing outside the sandbox. */
#define SHORTCUT_PASS 0x6d65736800000000
#define SHORTCUT_IS_POSSIBLE (sizeof(long) == 8)

#define MEMO_SLOTS 16384
#define MEMO_TEXT (1 << 20)

/* Paths that an origin's tasks have looked for, and that the kernel may now open without a trap.
 * During a task it is only added to. Tasks see it on a read-only mount. */
struct memo_table {
    _Atomic uint32_t is_void;
    _Atomic uint32_t dir; /* stands for the task's working directory; 0 if it may have left it */
    _Atomic uint32_t slots[MEMO_SLOTS]; /* offsets into `text`, or 0 */
    uint32_t dirs[MEMO_SLOTS];          /* where a relative path starts; else 0 */
    char text[MEMO_TEXT];               /* the path, then where it leads or "" for ENOENT */
};

static inline bool shortcut_suits(int open_flags)
{
    return !(open_flags & ~(O_NOCTTY | O_CLOEXEC));
}

/* Gives the slot that holds the path or, returning false, the empty one where it belongs. */
static inline bool memo_find(const struct memo_table *table, uint32_t dir, const char *path,
                             uint32_t *slot)
{
    uint32_t hash = 2166136261U + dir;
    for (const char *at = path; *at; at++)
        hash = (hash ^ (uint8_t)*at) * 16777619U;
    *slot = (hash ^ hash >> 15) % MEMO_SLOTS;
    for (uint32_t at; (at = table->slots[*slot]); *slot = (*slot + 1) % MEMO_SLOTS)
        if (table->dirs[*slot] == dir && !strcmp(table->text + at, path))
            return true;
    return false;
}
