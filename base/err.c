#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/str.h"

static void compose(struct err *err, const char *cause, const char *format, va_list args)
{
    char text[sizeof err->text];
    vsnprintf(text, sizeof text, format, args);
    size_t length = strlen(text);
    if (cause)
        text_format(text + length, sizeof text - length, ": %s", cause);
    memcpy(err->text, text, strlen(text) + 1);
}

int err_set(struct err *err, const char *format, ...)
{
    if (!err)
        return -1;
    va_list args;
    va_start(args, format);
    err->number = 0;
    compose(err, NULL, format, args);
    va_end(args);
    return -1;
}

int err_system(struct err *err, const char *format, ...)
{
    if (!err)
        return -1;
    va_list args;
    va_start(args, format);
    err->number = errno;
    compose(err, strerror(err->number), format, args);
    va_end(args);
    errno = err->number;
    return -1;
}

int err_wrap(struct err *err, const char *format, ...)
{
    if (!err)
        return -1;
    va_list args;
    va_start(args, format);
    compose(err, err->text, format, args);
    va_end(args);
    return -1;
}
