#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/str.h"

static void write_line(const char *format, va_list args)
{
    char text[1024], stamp[32];
    struct timespec now;
    struct tm parts;
    vsnprintf(text, sizeof text, format, args);
    text_make_printable(text);
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&now.tv_sec, &parts));
    fprintf(stderr, "%s.%03ld %s\n", stamp, now.tv_nsec / 1000000, text);
}

void log_info(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_line(format, args);
    va_end(args);
}

void log_debug(const char *format, ...)
{
    static int enabled = -1;
    if (enabled < 0)
        enabled = getenv("MESH_DEBUG") != NULL;
    if (!enabled)
        return;
    va_list args;
    va_start(args, format);
    write_line(format, args);
    va_end(args);
}
