#include "toolchain/compiler/compile_database.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "toolchain/compiler/response_file.h"
#include "toolchain/policy/realpath.h"

#define MOST_COMMANDS 256

struct strings *database_add_command(struct database_commands *commands, const char *dir)
{
    VEC_PUSH(commands->list, ((struct database_command){.dir = realpath_of("/", dir)}));
    return &commands->list.items[commands->list.count - 1].argv;
}

/* A project's every source is looked up in turn, so the last database stays parsed. */
static const json_t *load(const char *path)
{
    static json_t *entries;
    static struct stat known;
    struct stat status;
    if (stat(path, &status))
        return NULL;
    if (entries && file_is_same(&status, &known) && status.st_size == known.st_size &&
        clock_nanoseconds(status.st_ctim) == clock_nanoseconds(known.st_ctim))
        return entries;
    struct buf text = {0};
    json_decref(entries);
    entries = file_read(path, LIMIT_COMPILE_DATABASE, &text, NULL)
                  ? NULL
                  : json_loadb(buf_text(&text), text.size, 0, NULL);
    known = status;
    buf_free(&text);
    return entries;
}

static bool leads_to(const char *dir, const char *file, const char *source)
{
    struct stat listed, wanted;
    char *path = path_join(dir, file);
    bool is_same = !stat(path, &listed) && !stat(source, &wanted) && file_is_same(&listed, &wanted);
    free(path);
    return is_same;
}

static void read_words(const json_t *entry, struct strings *argv)
{
    const json_t *arguments = json_object_get(entry, "arguments");
    const char *command = json_string_value(json_object_get(entry, "command"));
    for (size_t i = 0; json_is_string(json_array_get(arguments, i)); i++)
        strings_add(argv, json_string_value(json_array_get(arguments, i)));
    if (!argv->count && command)
        response_split(command, argv);
}

static bool read_commands(const char *path, const char *source, struct database_commands *found)
{
    const json_t *entries = load(path);
    size_t matches = 0;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *file = json_string_value(json_object_get(entry, "file"));
        if (!file || strcmp(path_name(file), path_name(source)) != 0)
            continue;
        const char *dir = json_string_value(json_object_get(entry, "directory"));
        if (!dir || dir[0] != '/' || !leads_to(dir, file, source))
            continue;
        if (++matches > MOST_COMMANDS)
            return false;
        read_words(entry, database_add_command(found, dir));
    }
    return matches;
}

/* An option on each line, for every source. */
static bool read_flags(const char *path, const char *dir, struct database_commands *found)
{
    struct buf text = {0};
    struct strings *argv = database_add_command(found, dir);
    bool is_read = !file_read(path, LIMIT_COMMAND, &text, NULL);
    strings_add(argv, "clang");
    for (const char *line = buf_text(&text); *(line += strspn(line, " \t\r\n"));) {
        size_t length = strcspn(line, "\r\n");
        strings_adopt(argv, mem_copy_bytes(line, length));
        line += length;
    }
    buf_free(&text);
    return is_read;
}

/* NULL if it is not there. `found` owns it. */
static const char *note_file(const char *dir, const char *name, struct database_commands *found)
{
    if (realpath_kind(dir, name) != FILE_REGULAR)
        return NULL;
    strings_adopt(&found->files, path_join(dir, name));
    return found->files.items[found->files.count - 1];
}

bool database_find_commands(const char *dir, const char *source, struct database_commands *found)
{
    char *place = realpath_of("/", dir);
    const char *flags, *commands;
    for (;;) {
        flags = note_file(place, "compile_flags.txt", found);
        commands = note_file(place, "compile_commands.json", found);
        if (flags || commands || !place[1])
            break;
        char *parent = path_parent(place);
        free(place);
        place = parent;
    }
    /* Which of the two counts depends on how the tool was linked. */
    bool is_known = (!flags || read_flags(flags, place, found)) &&
                    (!commands || read_commands(commands, source, found));
    free(place);
    return is_known;
}

void database_commands_free(struct database_commands *commands)
{
    for (size_t i = 0; i < commands->list.count; i++) {
        free(commands->list.items[i].dir);
        strings_free(&commands->list.items[i].argv);
    }
    free(commands->list.items);
    strings_free(&commands->files);
    *commands = (struct database_commands){0};
}
