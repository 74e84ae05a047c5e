/* Preloaded into tasks. gcc calls realpath and then open for every header that it looks for, which
 * takes a trap for each component of the path: three quarters of all traps. This makes it one, or
 * none if an earlier task asked the same. A program that bypasses it is only slower.
 * It is linked without a C library, so that it fits whichever one the origin has. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/sandbox/shim/shortcut.h"

/* The last path that was ready, as it was asked for and as it was answered. */
static _Thread_local __attribute__((tls_model("initial-exec"))) char ready[2][512];

static int open_ready(const char *path, int flags)
{
    return (int)syscall(SYS_openat, (long)AT_FDCWD, path, flags | SHORTCUT_PASS, 0L);
}

static void *map(const char *path, size_t size, bool is_writable)
{
    int fd = open_ready(path, (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    void *memory = mmap(NULL, size, PROT_READ | (is_writable ? PROT_WRITE : 0), MAP_SHARED, fd, 0);
    close(fd);
    return memory;
}

static uint8_t *_Atomic used;

static struct memo_table *memo(void)
{
    static struct memo_table *_Atomic table;
    if (!table) {
        used = map(SHORTCUT_USED, MEMO_SLOTS, true);
        table = map(SHORTCUT_MEMO, sizeof *table, false);
    }
    return table == MAP_FAILED || used == MAP_FAILED ? NULL : table;
}

static long recall(const char *path, char *answer)
{
    struct memo_table *table = path[0] == '/' ? memo() : NULL;
    if (!table || table->is_void)
        return -1;
    for (uint32_t slot = memo_first_slot(path), at; (at = table->slots[slot]);
         slot = (slot + 1) % MEMO_SLOTS) {
        if (strcmp(table->text + at, path) != 0)
            continue;
        const char *known = table->text + at + strlen(path) + 1;
        used[slot] = 1;
        memcpy(answer, known, strlen(known) + 1);
        return SHORTCUT_READY | (*known ? 0 : ENOENT);
    }
    return -1;
}

static void keep(char *slot, const char *path, bool is_ready)
{
    size_t size = is_ready && path[0] == '/' ? strlen(path) + 1 : 0;
    slot[0] = '\0';
    if (size <= sizeof ready[0])
        memcpy(slot, path, size);
}

char *realpath(const char *path, char *resolved)
{
    char answer[PATH_MAX];
    int before = errno;
    if (!path) {
        errno = EINVAL;
        return NULL;
    }
    long result = recall(path, answer);
    if (result < 0)
        result = syscall(SYS_readlinkat, (long)SHORTCUT_FD, path, answer, sizeof answer);
    if (result < 0)
        return NULL;
    int error = (int)result & ~SHORTCUT_READY;
    keep(ready[0], path, result & SHORTCUT_READY);
    keep(ready[1], answer, result == SHORTCUT_READY);
    errno = error ? error : before;
    if (error)
        return NULL;
    return resolved ? memcpy(resolved, answer, strlen(answer) + 1) : strdup(answer);
}

int open(const char *path, int flags, ...)
{
    if (!(flags & ~(O_NOCTTY | O_CLOEXEC)) && path[0] &&
        (!strcmp(path, ready[0]) || !strcmp(path, ready[1])))
        return open_ready(path, flags);
    va_list args;
    va_start(args, flags);
    long mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, int) : 0;
    va_end(args);
    return (int)syscall(SYS_openat, (long)AT_FDCWD, path, (long)flags, mode);
}
