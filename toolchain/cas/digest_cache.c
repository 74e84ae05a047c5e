#include "toolchain/cas/digest_cache.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/str.h"

#define WORTH_REMEMBERING (256 * KIB)
/* Only what has reached the disk can be vouched for after a power cut. */
#define SETTLED_SECONDS 60

/* Whole seconds are the mark of an image, whose next version may repeat both inode and time. */
static bool is_lasting(const struct stat *status)
{
    return (size_t)status->st_size > WORTH_REMEMBERING && status->st_ctim.tv_nsec &&
           time(NULL) - status->st_ctime > SETTLED_SECONDS;
}

bool digest_cache_would_keep(int fd)
{
    struct stat status;
    return !fstat(fd, &status) && is_lasting(&status);
}

/* The hash is there twice. A damaged one would make a sound file look foreign for good. */
static bool read_digest(const char *path, struct hash *out)
{
    char text[2 * HASH_TEXT_SIZE];
    struct hash copies[2];
    size_t size = 0;
    if (!file_read_line(path, text, sizeof text) ||
        sodium_hex2bin((uint8_t *)copies, sizeof copies, text, strlen(text), NULL, &size, NULL) ||
        size != sizeof copies)
        return false;
    *out = copies[0];
    return hash_equal(&copies[0], &copies[1]);
}

bool digest_cache_hash(const char *cas_dir, int fd, struct hash *out)
{
    struct stat status;
    char path[LIMIT_PATH], text[2 * HASH_TEXT_SIZE];
    if (fstat(fd, &status) || !is_lasting(&status))
        return !hash_file(fd, out, NULL);
    text_format(path, sizeof path, "%s/verified/%jx-%jx-%jx-%jx", cas_dir, (uintmax_t)status.st_dev,
                (uintmax_t)status.st_ino, (uintmax_t)status.st_size,
                (uintmax_t)clock_nanoseconds(status.st_ctim));
    if (read_digest(path, out))
        return true;
    if (hash_file(fd, out, NULL))
        return false;
    /* One that is half written does not parse, so it needs no care. */
    hash_to_text(out, text);
    hash_to_text(out, text + strlen(text));
    unlink(path);
    mknod(path, S_IFREG | 0600, 0);
    file_write_text(path, text, NULL);
    return true;
}
