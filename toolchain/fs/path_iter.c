#include "toolchain/fs/path_iter.h"

#include <errno.h>
#include <string.h>

#include "base/str.h"

void path_iter_start(struct path_iter *iter, const char *path)
{
    iter->error = text_copy(iter->text, sizeof iter->text, path) ? 0 : ENAMETOOLONG;
    iter->rest = iter->text;
    iter->hops = 0;
    iter->needs_dir = true;
}

static const char *skip_separators(const char *text)
{
    while (text[0] == '/' || (text[0] == '.' && (text[1] == '/' || !text[1])))
        text++;
    return text;
}

bool path_iter_next(struct path_iter *iter)
{
    const char *start = skip_separators(iter->rest);
    size_t length = strcspn(start, "/");
    if (length >= sizeof iter->name)
        iter->error = ENAMETOOLONG;
    if (!length || iter->error)
        return false;
    memcpy(iter->name, start, length);
    iter->name[length] = '\0';
    iter->rest = start + length;
    iter->needs_dir = *iter->rest;
    iter->is_last = !*skip_separators(iter->rest);
    return true;
}

bool path_iter_follow(struct path_iter *iter, const char *target)
{
    size_t length = strlen(target), rest_size = strlen(iter->rest) + 1;
    if (++iter->hops > LIMIT_SYMLINK_HOPS)
        iter->error = ELOOP;
    else if (length + rest_size > sizeof iter->text)
        iter->error = ENAMETOOLONG;
    if (iter->error)
        return false;
    memmove(iter->text + length, iter->rest, rest_size);
    memcpy(iter->text, target, length); /* NOLINT(bugprone-not-null-terminated-result) */
    iter->rest = iter->text;
    return true;
}
