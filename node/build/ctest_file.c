/* The files are generated, and use little of CMake's language. Conditions are ignored, and
 * variables are not expanded. */
#include "node/build/ctest_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/word_list.h"

#define SPACES " \t\r\n"
#define MOST_BYTES (64 * MIB)
#define MOST_FILES 16384

struct ctest_search {
    const struct strings *argv;
    struct strings files; /* read or yet to be */
    struct strings names; /* of the tests that run `argv` */
    double of_those, of_all;
    size_t timed; /* how many of those have a time-out of their own */
};

/* As in [==[text]==]. NULL if none starts here. */
static const char *take_bracket(const char *text, struct buf *word)
{
    size_t level = *text == '[' ? strspn(text + 1, "=") : 0;
    if (*text != '[' || text[level + 1] != '[')
        return NULL;
    const char *start = text + level + 2, *end = start;
    while (*end && (*end != ']' || strspn(end + 1, "=") != level || end[level + 1] != ']'))
        end++;
    buf_append(word, start, (size_t)(end - start));
    return *end ? end + level + 2 : end;
}

static const char *take_argument(const char *text, struct buf *word)
{
    const char *past_bracket = take_bracket(text, word);
    if (past_bracket)
        return past_bracket;
    bool is_quoted = *text == '"';
    for (text += is_quoted; *text && !strchr(is_quoted ? "\"" : SPACES ")", *text); text++) {
        bool is_escaped = *text == '\\' && text[1];
        text += is_escaped;
        buf_append(word, is_escaped && *text == 'n' ? "\n" : text, 1);
    }
    return text + (is_quoted && *text);
}

/* Adds the next command's name and arguments. Returns NULL if there is none. */
static const char *take_command(const char *text, struct strings *words)
{
    while (*(text += strspn(text, SPACES ")")) == '#')
        text = strchrnul(text, '\n');
    const char *open = strchr(text, '(');
    if (!open)
        return NULL;
    strings_adopt(words, mem_copy_bytes(text, strcspn(text, SPACES "(")));
    for (text = open + 1; *(text += strspn(text, SPACES)) && *text != ')';) {
        struct buf word = {0};
        text = take_argument(text, &word);
        strings_adopt(words, buf_take_text(&word));
    }
    return text;
}

/* ctest looks the program up. */
static bool is_same_command(char *const *declared, char *const *argv)
{
    if (strcmp(path_name(*declared), path_name(*argv)) != 0)
        return false;
    do
        declared++, argv++;
    while (*declared && *argv && !strcmp(*declared, *argv));
    return !*declared && !*argv;
}

/* `words` are the tests' names, PROPERTIES, and then names and values. */
static void take_properties(struct ctest_search *search, char *const *words)
{
    size_t matches = 0;
    for (; *words && strcmp(*words, "PROPERTIES") != 0; words++)
        matches += strings_contain(&search->names, *words);
    for (words += *words != NULL; words[0] && words[1]; words += 2) {
        if (!word_is_in(words[0], "TIMEOUT TIMEOUT_AFTER_MATCH"))
            continue;
        double seconds = strtod(words[1], NULL);
        seconds = seconds > 0 ? seconds : INFINITY;
        search->of_all = MIN_OF(search->of_all, seconds);
        search->of_those = MIN_OF(search->of_those, matches ? seconds : INFINITY);
        search->timed += strcmp(words[0], "TIMEOUT") != 0 ? 0 : matches;
    }
}

static void add_dir(struct ctest_search *search, const char *dir, const char *name)
{
    char *below = path_join(dir, name);
    strings_adopt(&search->files, path_join(below, "CTestTestfile.cmake"));
    free(below);
}

static void take(struct ctest_search *search, const char *dir, const struct strings *command)
{
    char *const *words = command->items;
    if (!strcasecmp(words[0], "add_test") && command->count > 2) {
        if (is_same_command(words + 2, search->argv->items) &&
            !strings_contain(&search->names, words[1]))
            strings_add(&search->names, words[1]);
    } else if (!strcasecmp(words[0], "set_tests_properties")) {
        take_properties(search, words + 1);
    } else if (!strcasecmp(words[0], "include") && words[1]) {
        strings_adopt(&search->files, path_join(dir, words[1]));
    } else if (!strcasecmp(words[0], "subdirs") || !strcasecmp(words[0], "add_subdirectory")) {
        while (*++words)
            add_dir(search, dir, *words);
    }
}

/* Returns its size. */
static size_t read_file(struct ctest_search *search, const char *path, size_t most)
{
    struct buf text = {0};
    char *dir = path_parent(path);
    for (const char *rest = file_read(path, most, &text, NULL) ? NULL : buf_text(&text); rest;) {
        struct strings command = {0};
        rest = take_command(rest, &command);
        if (command.count)
            take(search, dir, &command);
        strings_free(&command);
    }
    size_t size = MIN_OF(text.size, most);
    free(dir);
    buf_free(&text);
    return size;
}

double ctest_file_timeout(const char *build_dir, const struct strings *argv, double usual)
{
    struct ctest_search search = {argv, .of_those = INFINITY, .of_all = usual};
    size_t bytes_left = MOST_BYTES;
    add_dir(&search, build_dir, ".");
    for (size_t i = 0; i < MIN_OF(search.files.count, MOST_FILES); i++)
        bytes_left -= read_file(&search, search.files.items[i], bytes_left);
    double seconds = search.names.count ? search.of_those : search.of_all;
    if (search.timed < search.names.count)
        seconds = MIN_OF(seconds, usual);
    strings_free(&search.files);
    strings_free(&search.names);
    return seconds;
}
