/* Part of both preloaded libraries. Under SOURCE_DATE_EPOCH gcc spells __DATE__ with gmtime, and
 * __TIMESTAMP__, which is a file's own time, with localtime. Both load the time zone, so each tells
 * the trace which it is by opening a path that does not exist. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "toolchain/cache/access_log.h"

static struct tm *announce_call(const char *sign)
{
    static struct tm answer;
    int before = errno;
    syscall(SYS_openat, (long)AT_FDCWD, sign, (long)(O_RDONLY | O_CLOEXEC), 0L);
    errno = before;
    return &answer;
}

struct tm *gmtime(const time_t *moment)
{
    return gmtime_r(moment, announce_call(ACCESS_MARK_UTC));
}

struct tm *localtime(const time_t *moment)
{
    tzset();
    return localtime_r(moment, announce_call(ACCESS_MARK_LOCAL_TIME));
}
