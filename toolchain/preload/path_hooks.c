/* Preloaded into tasks. gcc calls realpath and then open for every header that it looks for, which
 * takes a trap for each component of the path: three quarters of all traps. This makes realpath
 * one trap, and spares both calls theirs if an earlier task asked the same. A program that bypasses
 * it is only slower. It is linked without a C library, so that it fits whichever one the origin
 * has. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/inputs/fact.h"
#include "toolchain/preload/macro_hooks.h"
#include "toolchain/preload/path_hooks.h"
#include "toolchain/preload/time_hooks.h"

static int open_ready(const char *path, int flags)
{
    return (int)syscall(SYS_openat, (long)AT_FDCWD, path, flags | PATH_HOOKS_PASS, 0L);
}

static void *map(const char *path, size_t size, bool is_writable)
{
    int fd = open_ready(path, (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    void *memory = mmap(NULL, size, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    close(fd);
    return memory;
}

static struct path_cache_use *_Atomic used;

static struct path_cache_table *mapped_table(void)
{
    static struct path_cache_table *_Atomic table;
    if (!table) {
        used = map(PATH_HOOKS_USED, sizeof *used, true);
        table = map(PATH_HOOKS_TABLE, sizeof *table, false);
    }
    return table == MAP_FAILED || used == MAP_FAILED ? NULL : table;
}

static bool report_miss(struct path_cache_miss miss)
{
    uint32_t at = used->miss_count < PATH_CACHE_MISSES ? used->miss_count++ : PATH_CACHE_MISSES;
    if (at >= PATH_CACHE_MISSES)
        return false;
    used->slots[miss.slot] |= PATH_HOOKS_FILTERED;
    used->misses[at] = miss;
    return true;
}

/* Whether the filter of a directory on the way lacks the next name. */
static bool is_filtered_out(const struct path_cache_table *table, uint32_t dir, const char *path)
{
    char start[PATH_MAX];
    if (strlen(path) >= sizeof start)
        return false;
    for (size_t at = 0, length; path[at]; at += length + (path[at + length] == '/')) {
        struct path_cache_miss miss = {0};
        length = strcspn(path + at, "/");
        memcpy(start, path, at);
        start[at] = '\0';
        if (!length || path[at] == '.' || length >= sizeof miss.name ||
            !path_cache_find(table, dir | PATH_CACHE_FILTER, start, &miss.slot))
            continue;
        const char *filter = table->text + table->slots[miss.slot] + at + 1;
        memcpy(miss.name, path + at, length);
        if (filter[path_cache_bucket(miss.name, strlen(filter))] == '0' &&
            !fact_name_is_volatile(miss.name))
            return report_miss(miss);
    }
    return false;
}

/* Where the path leads, "" if nowhere, or NULL if the supervisor must be asked. */
static const char *look_up(const char *path, uint8_t use)
{
    const struct path_cache_table *table = mapped_table();
    if (!table || table->is_stale)
        return NULL;
    uint32_t dir = path[0] == '/' ? 0 : table->dir, slot;
    if (!path_cache_find(table, dir, path, &slot))
        return table->has_filters && is_filtered_out(table, dir, path) ? "" : NULL;
    used->slots[slot] |= use;
    return table->text + table->slots[slot] + strlen(path) + 1;
}

char *realpath(const char *path, char *resolved)
{
    char answer[PATH_MAX];
    int before = errno;
    if (!path) {
        errno = EINVAL;
        return NULL;
    }
    const char *known = look_up(path, PATH_HOOKS_RESOLVED);
    long error = !known ? syscall(SYS_readlinkat, (long)PATH_HOOKS_FD, path, answer, sizeof answer)
                 : *known ? 0
                          : ENOENT;
    if (error < 0)
        return NULL;
    errno = error ? (int)error : before;
    if (error)
        return NULL;
    known = known ? known : answer;
    return resolved ? memcpy(resolved, known, strlen(known) + 1) : strdup(known);
}

int open(const char *path, int flags, ...)
{
    const char *known =
        path && path_hooks_can_open(flags) ? look_up(path, PATH_HOOKS_OPENED) : NULL;
    if (known && *known)
        return open_ready(path, flags);
    if (known) {
        errno = ENOENT;
        return -1;
    }
    va_list args;
    va_start(args, flags);
    long mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, int) : 0;
    va_end(args);
    return (int)syscall(SYS_openat, (long)AT_FDCWD, path, (long)flags, mode);
}
