/* Predicts from a compile_commands.json in or above a compile's directory. */
#include "node/predict/sources.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <wordexp.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/compiler/compiler.h"

#define LEVELS_UP 4
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* One of the database's commands, or the real one. The files are as its words spell them. */
struct database_entry {
    struct invocation invocation;
    const char *source, *output;
};

static json_t *load(const char *dir, const char *name)
{
    struct buf text = {0};
    char *path = path_join(dir, name);
    json_t *list = NULL;
    if (!file_read(path, LIMIT_COMPILE_DATABASE, &text, NULL)) {
        size_t start = text_starts_with(buf_text(&text), BYTE_ORDER_MARK) ? 3 : 0;
        list = json_loads(buf_text(&text) + start, 0, NULL);
    }
    free(path);
    buf_free(&text);
    return list;
}

static json_t *find_database(const char *cwd)
{
    char *dir = mem_copy_text(cwd);
    json_t *list = NULL;
    for (int level = 0; !list && level <= LEVELS_UP; level++) {
        list = load(dir, "compile_commands.json");
        if (!list)
            list = load(dir, "build/compile_commands.json");
        char *parent = path_parent(dir);
        free(dir);
        dir = parent;
    }
    free(dir);
    return list;
}

static void read_words(const json_t *object, struct strings *argv)
{
    const json_t *arguments = json_object_get(object, "arguments");
    const char *command = json_string_value(json_object_get(object, "command"));
    wordexp_t words;
    for (size_t i = 0; json_is_string(json_array_get(arguments, i)); i++)
        strings_add(argv, json_string_value(json_array_get(arguments, i)));
    if (argv->count || !command || wordexp(command, &words, WRDE_NOCMD))
        return;
    for (size_t i = 0; i < words.we_wordc; i++)
        strings_add(argv, words.we_wordv[i]);
    wordfree(&words);
}

static bool find_files(struct database_entry *entry)
{
    char **argv = entry->invocation.argv.items;
    entry->source = argv ? command_source(argv) : NULL;
    entry->output = argv ? command_output(argv) : "";
    return entry->source;
}

/* The caller frees its invocation, even after a failure. */
static bool read_entry(const json_t *object, struct database_entry *entry)
{
    const char *dir = json_string_value(json_object_get(object, "directory"));
    *entry = (struct database_entry){.invocation = {.cwd = dir ? realpath(dir, NULL) : NULL}};
    read_words(object, &entry->invocation.argv);
    return entry->invocation.cwd && find_files(entry);
}

static bool has_same_source(const struct database_entry *a, const struct database_entry *b)
{
    char *left = path_join(a->invocation.cwd, a->source);
    char *right = path_join(b->invocation.cwd, b->source);
    bool is_same = !strcmp(left, right) && !strcmp(a->invocation.cwd, b->invocation.cwd);
    free(left);
    free(right);
    return is_same;
}

static int stem_length(const char *path)
{
    const char *dot = strrchr(path_name(path), '.');
    return (int)(dot ? (size_t)(dot - path) : strlen(path));
}

/* `path` is spelled as `like` is, and is returned as `as` spells that: perhaps without its start.
 */
static const char *respell(const char *path, const char *like, const char *as)
{
    size_t dropped = text_ends_with(like, as) ? strlen(like) - strlen(as) : 0;
    return strncmp(path, like, dropped) ? path : path + dropped;
}

/* The words of `from`, with other files in place of its own and of those named after its output. */
static struct strings with_files(const struct database_entry *from, const char *source,
                                 const char *output)
{
    struct strings argv = {0};
    char *stem = mem_copy_bytes(from->output, (size_t)stem_length(from->output));
    for (char **word = from->invocation.argv.items; *word; word++) {
        if (*word == from->source)
            strings_add(&argv, source);
        else if (stem[0] && text_starts_with(*word, stem) && (*word)[strlen(stem)] == '.')
            strings_adopt(&argv,
                          mem_format("%.*s%s", stem_length(output), output, *word + strlen(stem)));
        else
            strings_add(&argv, *word);
    }
    free(stem);
    return argv;
}

static bool lists_are_equal(const struct strings *a, const struct strings *b)
{
    bool are_equal = a->count == b->count;
    for (size_t i = 0; are_equal && i < a->count; i++)
        are_equal = !strcmp(a->items[i], b->items[i]);
    return are_equal;
}

/* Databases seldom have the very words that the build runs: CMake leaves out the options for
 * dependencies, and others reorder them. Then the real command is the pattern for those entries
 * that differ from its own only in their files. */
static void predict(const struct database_entry *entry, const struct database_entry *listed,
                    const struct database_entry *real, enum staleness staleness, int fd)
{
    struct invocation invocation = entry->invocation;
    if (!listed->source || !entry->source || !real->source || !invocation.argv.count)
        return;
    struct strings alike = with_files(listed, entry->source, entry->output);
    struct strings made = with_files(real, respell(entry->source, listed->source, real->source),
                                     respell(entry->output, listed->output, real->output));
    bool is_exact = lists_are_equal(&listed->invocation.argv, &real->invocation.argv);
    if (!is_exact && made.count)
        invocation.argv = made;
    invocation.program = strchr(invocation.argv.items[0], '/') ? invocation.argv.items[0] : "";
    if ((is_exact || lists_are_equal(&alike, &entry->invocation.argv)) &&
        staleness_suggests(&invocation, staleness))
        invocation_send(&invocation, fd);
    strings_free(&alike);
    strings_free(&made);
}

void database_predict(const struct invocation *trigger, enum staleness staleness, int fd)
{
    struct database_entry real = {.invocation = *trigger}, listed = {0};
    json_t *list = find_files(&real) ? find_database(trigger->cwd) : NULL;
    size_t count = json_array_size(list), at = 0;
    for (; at < count; at++) {
        if (read_entry(json_array_get(list, at), &listed) && has_same_source(&listed, &real))
            break;
        invocation_free(&listed.invocation);
    }
    for (size_t i = 1; at < count && i < count; i++) {
        struct database_entry entry;
        if (read_entry(json_array_get(list, (at + i) % count), &entry))
            predict(&entry, &listed, &real, staleness, fd);
        invocation_free(&entry.invocation);
    }
    invocation_free(&listed.invocation);
    json_decref(list);
}
