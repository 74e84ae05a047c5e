#include "node/host/container.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/str.h"
#include "base/word_list.h"

#define LONGEST_MOUNT_TABLE (16 * MIB)
/* `ip netns exec` changes these, and no task can use them. */
#define IGNORED_MOUNTS "/proc /proc/* /sys /sys/* /run/netns /run/netns/*"
#define FNV_START UINT64_C(14695981039346656037)

static uint64_t add_bytes(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(1099511628211);
    return hash;
}

static bool shares(pid_t pid, const char *link)
{
    char own[32], other[48];
    struct stat a, b;
    text_format(own, sizeof own, "/proc/self/%s", link);
    text_format(other, sizeof other, "/proc/%d/%s", pid, link);
    return !stat(own, &a) && !stat(other, &b) && file_is_same(&a, &b);
}

/* By device, source, mount point and options, in any order: a copy of a mount namespace has other
 * ids, and lists its mounts in another order. */
static bool digest_mounts(const char *path, uint64_t *digest)
{
    struct buf table = {0};
    bool is_read = !file_read(path, LONGEST_MOUNT_TABLE, &table, NULL);
    *digest = 0;
    for (char *rest = is_read ? buf_text(&table) : NULL; rest;) {
        char *line = strsep(&rest, "\n"), *fields[6];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strsep(&line, " ");
        if (line && !word_is_in(fields[4], IGNORED_MOUNTS))
            *digest += add_bytes(FNV_START, fields[2], (size_t)(line - fields[2]));
    }
    buf_free(&table);
    return is_read;
}

bool container_excludes(pid_t pid, bool counts_users)
{
    char path[48];
    uint64_t own, other;
    if (!pid)
        return true;
    /* A process in another user namespace may read the table, but not follow the links. */
    if (shares(pid, "ns/mnt") && shares(pid, "root") && (!counts_users || shares(pid, "ns/user")))
        return false;
    text_format(path, sizeof path, "/proc/%d/mountinfo", pid);
    if (!digest_mounts("/proc/self/mountinfo", &own) || !digest_mounts(path, &other))
        return false;
    return own != other || (counts_users && !shares(pid, "ns/user"));
}

uint64_t container_id(const char *boot_id)
{
    static const char *const paths[] = {"/", "/proc/self/ns/mnt", "/proc/self/ns/user",
                                        "/proc/self/ns/pid"};
    uint64_t id = add_bytes(FNV_START, boot_id, strlen(boot_id));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct stat about = {0};
        stat(paths[i], &about);
        id = add_bytes(add_bytes(id, &about.st_dev, sizeof about.st_dev), &about.st_ino,
                       sizeof about.st_ino);
    }
    return id;
}
