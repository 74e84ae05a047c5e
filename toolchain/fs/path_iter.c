#include "toolchain/fs/path_iter.h"

#include <errno.h>
#include <string.h>

#include "base/str.h"

void walk_start(struct walk *walk, const char *path)
{
    walk->error = text_copy(walk->text, sizeof walk->text, path) ? 0 : ENAMETOOLONG;
    walk->rest = walk->text;
    walk->hops = 0;
}

static const char *skip_separators(const char *text)
{
    while (text[0] == '/' || (text[0] == '.' && (text[1] == '/' || !text[1])))
        text++;
    return text;
}

bool walk_next(struct walk *walk)
{
    const char *start = skip_separators(walk->rest);
    size_t length = strcspn(start, "/");
    if (length >= sizeof walk->name)
        walk->error = ENAMETOOLONG;
    if (!length || walk->error)
        return false;
    memcpy(walk->name, start, length);
    walk->name[length] = '\0';
    walk->rest = start + length;
    walk->needs_dir = *walk->rest;
    walk->is_last = !*skip_separators(walk->rest);
    return true;
}

bool walk_follow(struct walk *walk, const char *target)
{
    size_t length = strlen(target), rest_size = strlen(walk->rest) + 1;
    if (++walk->hops > LIMIT_SYMLINK_HOPS)
        walk->error = ELOOP;
    else if (length + rest_size > sizeof walk->text)
        walk->error = ENAMETOOLONG;
    if (walk->error)
        return false;
    memmove(walk->text + length, walk->rest, rest_size);
    memcpy(walk->text, target, length); /* NOLINT(bugprone-not-null-terminated-result) */
    walk->rest = walk->text;
    return true;
}
