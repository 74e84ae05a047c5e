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

static _Atomic uint8_t *_Atomic used;

static struct path_cache_table *mapped_table(void)
{
    static struct path_cache_table *_Atomic table;
    if (!table) {
        used = map(PATH_HOOKS_USED, PATH_CACHE_SLOTS, true);
        table = map(PATH_HOOKS_TABLE, sizeof *table, false);
    }
    return table == MAP_FAILED || used == MAP_FAILED ? NULL : table;
}

/* Where the path leads, "" if nowhere, or NULL if the supervisor must be asked. */
static const char *look_up(const char *path, uint8_t use)
{
    const struct path_cache_table *table = mapped_table();
    if (!table || table->is_stale)
        return NULL;
    uint32_t dir = path[0] == '/' ? 0 : table->dir, slot;
    if (!path_cache_find(table, dir, path, &slot))
        return NULL;
    used[slot] |= use;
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
