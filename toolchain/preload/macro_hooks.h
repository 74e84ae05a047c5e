/* Part of both preloaded libraries. A Rust macro may read a variable, the clock or who it runs as,
 * and no trap shows that. So in rustc each tells the trace by opening an absent path. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "toolchain/preload/time_hooks.h"

static bool is_in_rustc(void)
{
    const char *name = program_invocation_short_name;
    return name && name[0] == 'r' && !strncmp(name, "rustc", 5);
}

static void announce_variable(const char *name, size_t length)
{
    char mark[sizeof ACCESS_MARK_VARIABLE + ACCESS_LONGEST_VARIABLE] = ACCESS_MARK_VARIABLE;
    bool fits = length <= ACCESS_LONGEST_VARIABLE;
    if (fits)
        memcpy(mark + sizeof ACCESS_MARK_VARIABLE - 1, name, length);
    announce_call(fits ? mark : ACCESS_MARK_ENVIRONMENT);
}

char *getenv(const char *name)
{
    size_t length = strnlen(name, PTRDIFF_MAX);
    if (length && is_in_rustc())
        announce_variable(name, length);
    for (char **entry = environ; length && entry && *entry; entry++)
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

/* std::env::vars reads `environ` itself, and this is the only function that it calls on the way. */
size_t strlen(const char *text)
{
    if (environ && text == environ[0] && is_in_rustc())
        announce_call(ACCESS_MARK_ENVIRONMENT);
    return strnlen(text, PTRDIFF_MAX);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock == CLOCK_REALTIME && is_in_rustc())
        announce_call(ACCESS_MARK_CLOCK);
    return (int)syscall(SYS_clock_gettime, (long)clock, now);
}

static void announce_identity(void)
{
    if (is_in_rustc())
        announce_call(ACCESS_MARK_IDENTITY);
}

int uname(struct utsname *names)
{
    announce_identity();
    return (int)syscall(SYS_uname, names);
}

int gethostname(char *name, size_t capacity)
{
    struct utsname names;
    if (uname(&names))
        return -1;
    size_t size = strnlen(names.nodename, sizeof names.nodename) + 1;
    memcpy(name, names.nodename, size < capacity ? size : capacity);
    if (size > capacity)
        errno = ENAMETOOLONG;
    return size > capacity ? -1 : 0;
}

uid_t getuid(void)
{
    announce_identity();
    return (uid_t)syscall(SYS_getuid);
}

uid_t geteuid(void)
{
    announce_identity();
    return (uid_t)syscall(SYS_geteuid);
}
