/* What the supervisor shares with the library that it preloads into tasks. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#define SHORTCUT_LIBRARY "/dev/mesh-shortcut.so"
#define SHORTCUT_MEMO "/dev/mesh-memo"
/* A byte for each slot, set by a task that reused it. The supervisor never maps this file. */
#define SHORTCUT_USED "/dev/mesh-used"

/* readlinkat on this descriptor asks for a whole realpath. It returns an errno, or 0 having
 * written the path, plus SHORTCUT_READY if the kernel may now open the path without a trap. */
#define SHORTCUT_FD (-6374)
#define SHORTCUT_READY 0x1000
/* In the half of openat's flags that the kernel ignores, lets the call through the filter. A spare
 * argument would not do: it could linger in its register for a later call. A task that abuses this
 * reaches nothing outside the sandbox. */
#define SHORTCUT_PASS 0x6d65736800000000
#define SHORTCUT_IS_POSSIBLE (sizeof(long) == 8)

#define MEMO_SLOTS 16384
#define MEMO_TEXT (1 << 20)

/* Earlier answers that were ready, so that an origin's next tasks need no trap for them. During a
 * task it is only added to. Tasks see it on a read-only mount. */
struct memo_table {
    _Atomic uint32_t is_void;
    _Atomic uint32_t slots[MEMO_SLOTS]; /* offsets into `text`, or 0 */
    char text[MEMO_TEXT];               /* the path, then its answer or "" for ENOENT */
};

static inline uint32_t memo_first_slot(const char *path)
{
    uint32_t hash = 2166136261U;
    for (; *path; path++)
        hash = (hash ^ (uint8_t)*path) * 16777619U;
    return (hash ^ hash >> 15) % MEMO_SLOTS;
}
