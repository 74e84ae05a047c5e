#include "toolchain/cache/arg_search.h"

#include <string.h>

#include "base/path.h"
#include "toolchain/policy/language.h"

static size_t without_end_slashes(const char *text, size_t length)
{
    while (length && text[length - 1] == '/')
        length--;
    return length;
}

bool mention_is_along_path(const struct task *task, const char *path)
{
    const char *list = strings_value(&task->env, "PATH"), *name = path_name(path);
    size_t dir_length = without_end_slashes(path, (size_t)(name - path));
    if (!*name || name[0] == '.' || language_is_source_text(name))
        return false;
    for (size_t length = 0; list; list = list[length] ? list + length + 1 : NULL) {
        length = strcspn(list, ":");
        if (length
                ? without_end_slashes(list, length) == dir_length && !memcmp(list, path, dir_length)
                : !dir_length || (dir_length == 1 && path[0] == '.'))
            return true;
    }
    return false;
}

static bool word_leads_to(const char *arg, const char *path)
{
    for (const char *at = strchr(arg, '/'); at; at = strchr(at + strcspn(at, ":,"), '/')) {
        size_t length = without_end_slashes(at, strcspn(at, ":,"));
        bool is_relative = !length && at - arg > 2 && at[-1] != '=';
        if (!is_relative && !strncmp(path, at, length) && path[length] == '/')
            return true;
    }
    return false;
}

bool mention_leads_to(const struct task *task, const char *path)
{
    for (size_t i = 0; i < task->argv.count; i++)
        if (word_leads_to(task->argv.items[i], path))
            return true;
    for (size_t i = 0; i < task->env.count; i++) {
        const char *entry = task->env.items[i];
        if (!text_starts_with(entry, "PATH=") && !text_starts_with(entry, "PWD=") &&
            !text_starts_with(entry, "HOME=") && word_leads_to(entry, path))
            return true;
    }
    return false;
}

static bool any_word_holds(const struct task *task, const char *text)
{
    for (size_t i = 1; i < task->argv.count; i++)
        if (strstr(task->argv.items[i], text))
            return true;
    return false;
}

bool mention_asks_for_clock(const struct task *task)
{
    static const char *const stamped[] = {"--coverage", "-coverage", "-ftest-coverage",
                                          "-fprofile-arcs", "-fprofile-generate"};
    bool is_stamped = false;
    for (size_t i = 0; i < COUNT_OF(stamped); i++)
        for (size_t j = 1; j < task->argv.count; j++)
            is_stamped |= text_starts_with(task->argv.items[j], stamped[i]);
    return (is_stamped && !any_word_holds(task, "-frandom-seed=")) ||
           any_word_holds(task, "-ftime-trace") || any_word_holds(task, "-windows-msvc");
}
