#include "node/build/reach.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "node/wrapper/names.h"

static bool is_script(const char *path)
{
    char head[2];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return false;
    bool found = read(fd, head, sizeof head) == sizeof head && !memcmp(head, "#!", sizeof head);
    close(fd);
    return found;
}

bool reach_includes(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return name_is_build_tool(name) ||
           name_is_among(name, strcspn(name, "0123456789"),
                         "sh bash dash ash ksh zsh env nice ionice nohup time timeout flock xargs "
                         "python perl") ||
           (slash && is_script(path));
}
