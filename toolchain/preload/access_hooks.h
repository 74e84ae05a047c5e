/* What the tracer shares with the library that it preloads into a command. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "base/clock.h"

/* Where the C library's struct stat is the kernel's, and an int leaves half of a register free. */
#if defined(__LP64__) && (defined(__x86_64__) || defined(__aarch64__) || defined(__riscv))
#define ACCESS_HOOKS_IS_POSSIBLE 1
#else
#define ACCESS_HOOKS_IS_POSSIBLE 0
#endif

/* In the half of a directory descriptor that the kernel ignores, lets a call through the filter. */
#define ACCESS_HOOKS_PASS 0x6d657368
/* As faccessat's mode, which makes it invalid: asks whether a program can take the library. */
#define ACCESS_HOOKS_ASK 0x63740000

/* One file holds the library and, from this offset, the access buffer. */
#define ACCESS_BUFFER_OFFSET (256 << 10)
#define SECOND_NS 1000000000LL

/* What a path led to. */
struct stat_result {
    int32_t error;
    uint16_t mode;
    bool may_be_virtual; /* it takes no room on a disk, as in /proc */
    uint64_t device, inode;
    int64_t ctime_ns;
};

struct buffered_access {
    _Atomic uint32_t size; /* of the whole entry; set last */
    uint32_t uses;
    struct stat_result seen;
    char path[];
};

struct access_buffer {
    _Atomic uint64_t used; /* beyond the room if entries were lost */
    _Atomic uint64_t
        has_moved;           /* some process has changed its directory: relative paths must trap */
    char entries[128 << 20]; /* only what is used takes memory */
};

static inline struct stat_result stat_result_of(int error, const struct stat *status)
{
    if (error)
        return (struct stat_result){.error = error};
    return (struct stat_result){.mode = (uint16_t)status->st_mode,
                                .may_be_virtual = !status->st_blocks,
                                .device = status->st_dev,
                                .inode = status->st_ino,
                                .ctime_ns = clock_nanoseconds(status->st_ctim)};
}

static inline bool ctime_is_in_seconds(int64_t ctime_ns)
{
    return ctime_ns % SECOND_NS == 0;
}

/* Whether a change from now on would give a file another ctime. FAT counts in twos of seconds. */
static inline bool ctime_is_settled(int64_t ctime_ns)
{
    int64_t margin_ns = ctime_is_in_seconds(ctime_ns) ? 2 * SECOND_NS : 0;
    return ctime_ns < clock_read_ns(CLOCK_REALTIME_COARSE) - margin_ns;
}
