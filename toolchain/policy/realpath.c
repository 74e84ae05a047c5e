#include "toolchain/policy/realpath.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/path.h"
#include "base/str.h"

static void drop_component(struct buf *path)
{
    while (path->size && path->data[--path->size] != '/')
        ;
}

static bool read_symlink(const char *cwd, const char *path, char target[LIMIT_PATH])
{
    if (path_is_within(cwd, path) || path_is_within(path, "/proc"))
        return false;
    ssize_t length = readlink(path, target, LIMIT_PATH - 1);
    if (length <= 0)
        return false;
    target[length] = '\0';
    return true;
}

static char *resolve(const char *cwd, const char *path, bool follow_last)
{
    struct buf done = {0};
    char *spelled = path_join(cwd, path), target[LIMIT_PATH];
    const char *rest = spelled;
    for (int hops = 0; *(rest += strspn(rest, "/"));) {
        const char *name = rest;
        size_t length = strcspn(name, "/");
        rest += length;
        if (length <= 2 && !strncmp(name, "..", length)) {
            if (length == 2)
                drop_component(&done);
            continue;
        }
        buf_append(&done, "/", 1);
        buf_append(&done, name, length);
        if ((!*rest && !follow_last) || hops == LIMIT_SYMLINK_HOPS ||
            !read_symlink(cwd, buf_text(&done), target))
            continue;
        hops++;
        drop_component(&done);
        if (target[0] == '/')
            done.size = 0;
        char *spliced = mem_format("%s%s", target, rest);
        free(spelled);
        rest = spelled = spliced;
    }
    free(spelled);
    if (!done.size)
        buf_append(&done, "/", 1);
    return buf_take_text(&done);
}

char *realpath_of(const char *cwd, const char *path)
{
    return resolve(cwd, path, true);
}

char *realpath_nofollow(const char *cwd, const char *path)
{
    return resolve(cwd, path, false);
}

static enum file_kind kind_at(const char *real)
{
    struct stat status;
    if (path_is_within(real, "/proc") || path_is_within(real, "/dev/fd") ||
        text_starts_with(real, "/dev/std") || !strcmp(real, "/dev/tty"))
        return FILE_STREAM;
    if (stat(real, &status))
        return FILE_ABSENT;
    if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
        return FILE_STREAM;
    return S_ISREG(status.st_mode) ? FILE_REGULAR : FILE_OTHER;
}

enum file_kind realpath_kind(const char *cwd, const char *path)
{
    char *real = realpath_of(cwd, path);
    enum file_kind kind = kind_at(real);
    free(real);
    return kind;
}
