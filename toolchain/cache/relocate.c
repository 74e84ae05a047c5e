#include "toolchain/cache/relocate.h"

#include <stdlib.h>
#include <string.h>

#include "base/str.h"

#define GCC_COLUMNS 72
#define CLANG_COLUMNS 75

/* How much of the directory's name no compiler escapes, in any kind of output. */
static size_t plain_length(const char *dir)
{
    return strspn(dir, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@~,");
}

bool relocate_can_spell(const char *dir)
{
    return dir[0] == '/' && dir[1] && !dir[plain_length(dir)];
}

/* However the rest of its name is escaped. */
static bool may_name(struct span text, const char *dir)
{
    return text.size && memmem(text.data, text.size, dir, plain_length(dir));
}

/* The text as a string, for free(); NULL if it cannot be rewritten. */
static char *open_text(struct span text, const char *from, const char *to)
{
    if (!relocate_can_spell(from) || !relocate_can_spell(to) || memchr(text.data, 0, text.size))
        return NULL;
    return mem_copy_bytes(text.data, text.size);
}

struct depfile_rule {
    struct strings targets, files;
    size_t first_phony; /* -MP gives this file and those after it a rule of their own */
    bool spaces_phony;  /* with an empty line before each */
};

static void rule_free(struct depfile_rule *rule)
{
    strings_free(&rule->targets);
    strings_free(&rule->files);
}

/* Lenient, since the rule must then give the same text back. */
static bool read_rule(const char *text, struct depfile_rule *rule)
{
    struct strings *list = &rule->targets;
    while (*(text += strspn(text, " ")) != '\n') {
        size_t length = strcspn(text, " \n");
        bool ends_targets = length && list == &rule->targets && text[length - 1] == ':';
        if (text_starts_with(text, "\\\n")) {
            text += 2;
            continue;
        }
        /* clang counts a name's length before it is escaped. */
        if (!length || memchr(text, '\\', length) ||
            (list == &rule->files && memchr(text, '$', length)))
            return false;
        strings_adopt(list, mem_copy_bytes(text, length - ends_targets));
        if (ends_targets)
            list = &rule->files;
        text += length;
    }
    size_t phony_count = 0;
    rule->spaces_phony = text[1] == '\n';
    while ((text = strstr(text + 1, ":\n")))
        phony_count++;
    rule->first_phony = rule->files.count - MIN_OF(phony_count, rule->files.count);
    return rule->files.count;
}

static size_t write_for_gcc(const struct strings *names, size_t column, struct buf *out)
{
    for (size_t i = 0; i < names->count; i++) {
        size_t length = strlen(names->items[i]);
        bool breaks = column && column + length > GCC_COLUMNS;
        buf_printf(out, "%s%s", breaks ? " \\\n " : column ? " " : "", names->items[i]);
        column = (breaks ? 1 : column + (column != 0)) + length;
    }
    return column;
}

static size_t write_clang_targets(const struct strings *names, struct buf *out)
{
    size_t column = 0;
    for (size_t i = 0; i < names->count; i++) {
        size_t length = strlen(names->items[i]);
        bool breaks = column && column + length + 2 > CLANG_COLUMNS;
        buf_printf(out, "%s%s", breaks ? " \\\n  " : column ? " " : "", names->items[i]);
        column = (breaks ? 2 : column + (column != 0)) + length;
    }
    return column;
}

static void write_clang_files(const struct strings *names, size_t column, struct buf *out)
{
    for (size_t i = 0; i < names->count; i++) {
        size_t length = strlen(names->items[i]);
        bool breaks = column + length + 3 > CLANG_COLUMNS;
        buf_printf(out, "%s %s", breaks ? " \\\n " : "", names->items[i]);
        column = (breaks ? 2 : column) + length + 1;
    }
}

static void write_rule(const struct depfile_rule *rule, enum compiler_family family,
                       struct buf *out)
{
    size_t column = family == COMPILER_GCC ? write_for_gcc(&rule->targets, 0, out)
                                           : write_clang_targets(&rule->targets, out);
    buf_append(out, ":", 1);
    if (family == COMPILER_GCC)
        write_for_gcc(&rule->files, column + 1, out);
    else
        write_clang_files(&rule->files, column + 1, out);
    buf_append(out, "\n", 1);
    for (size_t i = rule->first_phony; i < rule->files.count; i++)
        buf_printf(out, "%s%s:\n", rule->spaces_phony ? "\n" : "", rule->files.items[i]);
}

static bool gives_back(const struct depfile_rule *rule, enum compiler_family family,
                       struct span text)
{
    struct buf again = {0};
    write_rule(rule, family, &again);
    bool is_same = span_equal(buf_span(&again), text);
    buf_free(&again);
    return is_same;
}

static bool move_names(struct strings *names, const char *from, const char *to)
{
    for (size_t i = 0; i < names->count; i++) {
        char *name = names->items[i];
        if (!strstr(name, from))
            continue;
        const char *rest = name + strlen(from);
        if (!text_starts_with(name, from) || *rest != '/' || strstr(rest, from))
            return false;
        names->items[i] = mem_format("%s%s", to, rest);
        free(name);
    }
    return true;
}

bool relocate_dependencies(struct span text, enum compiler_family family, const char *from,
                           const char *to, struct buf *out)
{
    char *copy = text.size && family != COMPILER_UNKNOWN ? open_text(text, from, to) : NULL;
    struct depfile_rule rule = {0};
    bool is_moved = copy && read_rule(copy, &rule) && gives_back(&rule, family, text) &&
                    move_names(&rule.targets, from, to) && move_names(&rule.files, from, to);
    if (is_moved)
        write_rule(&rule, family, out);
    rule_free(&rule);
    free(copy);
    return is_moved;
}

/* Steps back over the colour escapes that end at `at`. */
static const char *before_colours(const char *text, const char *at)
{
    while (at > text && (at[-1] == 'm' || at[-1] == 'K')) {
        const char *start = at - 1;
        while (start > text && strchr("0123456789;", start[-1]))
            start--;
        if (start - text < 2 || start[-1] != '[' || start[-2] != '\033')
            break;
        at = start - 2;
    }
    return at;
}

/* Not after a double quote: that is a line that the compiler made up for -include or __FILE__ and
 * now quotes, with a mark of the same length below it. */
static bool starts_path(const char *text, const char *at)
{
    static const char quote[] = "\u2018";
    at = before_colours(text, at);
    return at == text || strchr("\n '(", at[-1]) ||
           ((size_t)(at - text) >= strlen(quote) && text_starts_with(at - strlen(quote), quote));
}

static bool move_paths(const char *text, const char *from, const char *to, struct buf *out)
{
    const char *rest = text;
    for (const char *at; (at = strstr(rest, from)); rest = at + strlen(from)) {
        if (!starts_path(text, at) || at[strlen(from)] != '/')
            return false;
        buf_append(out, rest, (size_t)(at - rest));
        buf_append(out, to, strlen(to));
    }
    buf_append(out, rest, strlen(rest));
    return true;
}

bool relocate_messages(struct span text, const char *from, const char *to, struct buf *out)
{
    if (!may_name(text, from)) {
        buf_append(out, text.data, text.size);
        return true;
    }
    size_t size_before = out->size;
    char *copy = open_text(text, from, to);
    bool is_moved = copy && move_paths(copy, from, to, out);
    if (!is_moved)
        out->size = size_before;
    free(copy);
    return is_moved;
}
