/* Preloaded into a traced command. It makes the calls by which a compiler looks for headers without
 * a trap, and writes them to a shared buffer instead; whatever is unusual is left to trap. A
 * program that bypasses it is only slower. It is linked without a C library, so that it fits any
 * release of glibc. */
#undef _FILE_OFFSET_BITS
#include "toolchain/preload/access_hooks.h"

#if ACCESS_HOOKS_IS_POSSIBLE

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "toolchain/preload/macro_hooks.h"
#include "toolchain/preload/time_hooks.h"

#define TRAPPED ((long)AT_FDCWD)
#define PASSED ((long)ACCESS_HOOKS_PASS << 32 | (uint32_t)AT_FDCWD)
#define PRELOAD "LD_PRELOAD="

#pragma weak dlsym
/* glibc's own realpath, under a name that is not replaced here. */
char *__realpath_chk(const char *path, char *resolved, size_t capacity);

static struct access_buffer *buffer;
static char setting[64];

/* The program is to see its own environment. A bare exec then leaves the library behind. */
__attribute__((constructor)) static void start(void)
{
    char **variable = environ;
    int before = errno;
    while (*variable && strncmp(*variable, PRELOAD, strlen(PRELOAD)) != 0)
        variable++;
    if (!*variable || strlen(*variable) >= sizeof setting)
        return;
    memcpy(setting, *variable, strlen(*variable));
    for (; *variable; variable++)
        variable[0] = variable[1];
    long fd =
        syscall(SYS_openat, PASSED, setting + strlen(PRELOAD), (long)(O_RDWR | O_CLOEXEC), 0L);
    void *shared = mmap(NULL, sizeof *buffer, PROT_READ | PROT_WRITE, MAP_SHARED, (int)fd,
                        ACCESS_BUFFER_OFFSET);
    buffer = shared == MAP_FAILED ? NULL : shared;
    close((int)fd);
    errno = before;
}

static bool can_pass(const char *path)
{
    return buffer && path && (path[0] == '/' || !buffer->has_moved);
}

/* False, with nothing written, if the tracer must see the call for itself. Keeps errno. */
static bool record(const char *path, unsigned uses, int error, const struct stat *status)
{
    struct stat_result seen = stat_result_of(error, status);
    if (error ? error != ENOENT : S_ISREG(seen.mode) && !ctime_is_settled(seen.ctime_ns))
        return false;
    size_t length = strlen(path), size = (sizeof(struct buffered_access) + length + 8) / 8 * 8;
    uint64_t at = atomic_fetch_add(&buffer->used, size);
    if (at + size > sizeof buffer->entries)
        return true;
    struct buffered_access *entry = (void *)&buffer->entries[at];
    entry->uses = uses;
    entry->seen = seen;
    memcpy(entry->path, path, length + 1);
    atomic_store_explicit(&entry->size, (uint32_t)size, memory_order_release);
    return true;
}

static int look(const char *path, struct stat *status, long flags)
{
    if (can_pass(path)) {
        int result = (int)syscall(SYS_newfstatat, PASSED, path, status, flags);
        if (record(path, flags ? ACCESS_LSTAT : ACCESS_STAT, result ? errno : 0, status))
            return result;
    }
    return (int)syscall(SYS_newfstatat, TRAPPED, path, status, flags);
}

int stat(const char *path, struct stat *status)
{
    return look(path, status, 0);
}

int lstat(const char *path, struct stat *status)
{
    return look(path, status, AT_SYMLINK_NOFOLLOW);
}

int stat64(const char *path, struct stat64 *status)
{
    return look(path, (struct stat *)status, 0);
}

int lstat64(const char *path, struct stat64 *status)
{
    return look(path, (struct stat *)status, AT_SYMLINK_NOFOLLOW);
}

int access(const char *path, int mode)
{
    struct stat status;
    if (look(path, &status, 0) && errno == ENOENT && !(mode & ~(R_OK | W_OK | X_OK)))
        return -1;
    return (int)syscall(SYS_faccessat, PASSED, path, (long)mode);
}

ssize_t readlink(const char *path, char *target, size_t capacity)
{
    struct stat status;
    look(path, &status, AT_SYMLINK_NOFOLLOW);
    return syscall(SYS_readlinkat, PASSED, path, target, capacity);
}

/* The stamp is of the very file that was opened, before any of it is read. */
static int open_path(const char *path, int flags, va_list args)
{
    long mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, int) : 0;
    if (!(flags & ~(O_NOCTTY | O_CLOEXEC)) && can_pass(path)) {
        struct stat status = {0};
        int fd = (int)syscall(SYS_openat, PASSED, path, (long)flags, 0L);
        if (fd < 0 && errno == EINTR)
            return fd;
        int error = fd < 0 || syscall(SYS_fstat, (long)fd, &status) ? errno : 0;
        if (record(path, ACCESS_READ, error, &status))
            return fd;
        if (fd >= 0)
            close(fd);
    }
    return (int)syscall(SYS_openat, TRAPPED, path, (long)flags, mode);
}

int open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    int fd = open_path(path, flags, args);
    va_end(args);
    return fd;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));

/* Resolves a path that is known to exist. In `out`, the root is the empty string. */
static bool walk(const char *path, char out[PATH_MAX], int *hops)
{
    char target[1024];
    if (path[0] == '/')
        out[0] = '\0';
    for (size_t size; *(path += strspn(path, "/")); path += size) {
        size_t length = strlen(out);
        size = strcspn(path, "/");
        if (size == 1 && path[0] == '.')
            continue;
        if (size == 2 && path[0] == '.' && path[1] == '.') {
            if (length)
                *strrchr(out, '/') = '\0';
            continue;
        }
        if (length + size + 2 > PATH_MAX)
            return false;
        out[length] = '/';
        memcpy(out + length + 1, path, size);
        out[length + 1 + size] = '\0';
        long got = syscall(SYS_readlinkat, PASSED, out, target, sizeof target);
        if (got < 0 && errno == EINVAL)
            continue;
        if (got < 0 || got == sizeof target || ++*hops > 8)
            return false;
        out[length] = target[got] = '\0';
        if (!walk(target, out, hops))
            return false;
    }
    return true;
}

static bool resolve(const char *path, char out[PATH_MAX])
{
    int hops = 0;
    if (path[0] != '/' && (syscall(SYS_getcwd, out, (long)PATH_MAX) < 0 || out[0] != '/'))
        return false;
    if (path[0] != '/' && !out[1])
        out[0] = '\0';
    if (!walk(path, out, &hops))
        return false;
    if (!out[0])
        memcpy(out, "/", 2);
    return true;
}

/* gcc asks this of every place where a header might be. One call shows that most are absent, where
 * glibc would make one for each component. On failure glibc leaves a part of the path in a
 * caller's buffer; POSIX does not promise that. */
char *realpath(const char *path, char *resolved)
{
    char answer[PATH_MAX];
    struct stat status;
    if (!path)
        return __realpath_chk(path, answer, sizeof answer);
    bool exists = !look(path, &status, 0);
    if (!exists && errno == ENOENT)
        return NULL;
    if (!(exists && resolve(path, answer)) && !__realpath_chk(path, answer, sizeof answer))
        return NULL;
    return resolved ? memcpy(resolved, answer, strlen(answer) + 1) : strdup(answer);
}

static size_t count_of(char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    return count;
}

/* The environment for `program`, with the library if it can take it. `room` has two places more
 * than `env`; it is on the stack, since the caller may be a vfork's child. */
static char *const *pass_on(const char *program, char *const *env, char **copy)
{
    size_t count = count_of(env);
    for (size_t i = 0; i < count; i++) {
        copy[i] = env[i];
        if (!strncmp(env[i], PRELOAD, strlen(PRELOAD)))
            return env;
    }
    if (!buffer || !program || program[0] != '/' ||
        syscall(SYS_faccessat, TRAPPED, program, (long)ACCESS_HOOKS_ASK))
        return env;
    copy[count] = setting;
    copy[count + 1] = NULL;
    return copy;
}

/* gcc starts its compiler proper with one of these two. */
int execv(const char *program, char *const argv[])
{
    char *copy[count_of(environ) + 2];
    return execve(program, argv, pass_on(program, environ, copy));
}

int posix_spawn(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,
                const posix_spawnattr_t *attributes, char *const argv[], char *const env[])
{
    char *copy[count_of(env) + 2], here[strlen(program) + sizeof "./"];
    __typeof__(posix_spawn) *spawn = dlsym ? dlsym(RTLD_NEXT, "posix_spawn") : NULL;
    /* Before glibc 2.34 a program may have no dlsym. Given a slash, posix_spawnp does the same. */
    if (!spawn && !strchr(program, '/')) {
        memcpy(stpcpy(here, "./"), program, strlen(program) + 1);
        program = here;
    }
    return (spawn ? spawn : posix_spawnp)(pid, program, actions, attributes, argv,
                                          pass_on(program, env, copy));
}

#endif
