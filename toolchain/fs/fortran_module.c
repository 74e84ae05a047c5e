#include "toolchain/fs/fortran_module.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/str.h"

#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_TRAILER 8 /* the checksum, then the size */
#define GZIP_CHECKSUM 4

bool fortran_module_is_named(const char *path)
{
    return text_ends_with(path, ".mod") || text_ends_with(path, ".smod");
}

bool fortran_module_is_foreign(const char *path)
{
    char start[sizeof GZIP_MAGIC - 1];
    struct stat status;
    if (lstat(path, &status))
        return errno != ENOENT;
    int fd = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    bool is_gzip = fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
                   !memcmp(start, GZIP_MAGIC, sizeof start);
    file_close(fd);
    return !is_gzip;
}

static bool has_checksum_of(int fd, struct span content)
{
    uint8_t checksum[GZIP_CHECKSUM];
    struct stat status;
    return content.size >= GZIP_TRAILER && !fstat(fd, &status) && S_ISREG(status.st_mode) &&
           pread(fd, checksum, sizeof checksum, status.st_size - GZIP_TRAILER) == sizeof checksum &&
           !memcmp(checksum, content.data + content.size - GZIP_TRAILER, sizeof checksum);
}

enum module_likeness fortran_module_compare(const char *path, struct span content)
{
    enum module_likeness likeness = MODULE_DIFFERS;
    struct buf old = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0 && has_checksum_of(fd, content))
        likeness =
            !file_read_fd(fd, content.size, &old, NULL) && span_equal(buf_span(&old), content)
                ? MODULE_IS_IDENTICAL
                : MODULE_HAS_SAME_CHECKSUM;
    file_close(fd);
    buf_free(&old);
    return likeness;
}
