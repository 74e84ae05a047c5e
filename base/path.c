#include "base/path.h"

#include <string.h>

#include "base/str.h"

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return mem_copy_text(".");
    return mem_copy_bytes(path, slash == path ? 1 : (size_t)(slash - path));
}

char *path_join(const char *dir, const char *name)
{
    if (name[0] == '/')
        return mem_copy_text(name);
    return mem_format("%s%s%s", dir, text_ends_with(dir, "/") ? "" : "/", name);
}

bool path_is_within(const char *path, const char *dir)
{
    size_t length = strlen(dir);
    return !strncmp(path, dir, length) && (length == 1 || !path[length] || path[length] == '/');
}

bool path_is_clean(const char *path)
{
    if (path[0] != '/')
        return false;
    if (!path[1])
        return true;
    while (*path) {
        size_t length = strcspn(++path, "/");
        if (length <= 2 && !strncmp(path, "..", length))
            return false;
        path += length;
    }
    return true;
}
