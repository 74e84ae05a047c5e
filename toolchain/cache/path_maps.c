#include "toolchain/cache/path_maps.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "toolchain/cache/relocate.h"
#include "toolchain/compiler/rustc.h"

void path_maps_of(const struct task *task, struct strings *maps)
{
    struct rustc_arg arg;
    bool is_plain = true;
    for (size_t at = 0; rustc_next_arg(task->argv.items, &at, &arg);) {
        const char *equals = strrchr(arg.value, '=');
        is_plain &= !rustc_arg_is(&arg, "--remap-path-scope") && !rustc_arg_is(&arg, "-Z");
        /* A run path says where the directories lie relative to each other. */
        is_plain &= !rustc_arg_is(&arg, "-C") || !text_starts_with(arg.value, "rpath");
        if (!rustc_arg_is(&arg, "--remap-path-prefix") || !equals)
            continue;
        char *dir = mem_copy_bytes(arg.value, (size_t)(equals - arg.value));
        is_plain &= path_is_clean(dir) && relocate_can_spell(dir);
        strings_adopt(maps, dir);
    }
    if (!is_plain || maps->count > PATH_MAPS_MOST)
        strings_free(maps);
}

int path_maps_find(const struct strings *maps, const char *path, const char **rest)
{
    int number = (int)maps->count - 1;
    while (number >= 0 && !path_is_within(path, maps->items[number]))
        number--;
    *rest = number < 0 ? path : path + strlen(maps->items[number]);
    return number;
}

bool path_maps_are_named(const struct strings *maps, struct span text)
{
    for (size_t i = 0; text.size && i < maps->count; i++)
        if (span_holds(text, maps->items[i]))
            return true;
    return false;
}

static bool relocate_line(const char *line, const struct strings *from, const struct strings *to,
                          struct buf *out)
{
    bool is_moved = true;
    for (size_t length; is_moved && *line; line += length) {
        const char *rest;
        length = MAX_OF(strcspn(line, " :=\""), 1);
        char *word = mem_copy_bytes(line, length);
        int number = path_maps_find(from, word, &rest);
        is_moved = !path_maps_are_named(from, span_of_text(rest));
        buf_printf(out, "%s%s", number < 0 ? "" : to->items[number], rest);
        free(word);
    }
    return is_moved;
}

bool path_maps_relocate(struct span text, bool is_file, const struct strings *from,
                        const struct strings *to, struct buf *out)
{
    char *copy = mem_copy_bytes(text.data, text.size);
    bool is_moved = from->count == to->count && strlen(copy) == text.size;
    for (char *rest = copy; is_moved && rest;) {
        const char *line = strsep(&rest, "\n");
        if (is_file || rustc_is_notice(line)) {
            is_moved = relocate_line(line, from, to, out);
        } else {
            is_moved = !path_maps_are_named(from, span_of_text(line));
            buf_append(out, line, strlen(line));
        }
        buf_append(out, "\n", rest != NULL);
    }
    free(copy);
    return is_moved;
}
