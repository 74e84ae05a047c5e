#include "node/build/test_timeout.h"

#include <dirent.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "base/word_list.h"
#include "node/build/ctest_file.h"
#include "toolchain/action/task.h"

/* For a default that a preset or a dashboard script may set. */
#define UNKNOWN_SECONDS 30

static void read_arguments(pid_t pid, struct strings *words)
{
    char path[32];
    struct buf text = {0};
    text_format(path, sizeof path, "/proc/%d/cmdline", pid);
    if (!file_read(path, LIMIT_COMMAND, &text, NULL))
        for (size_t at = 0; at < text.size; at += strlen(buf_text(&text) + at) + 1)
            strings_add(words, buf_text(&text) + at);
    buf_free(&text);
}

/* While it runs tests, a runner has a log open below the build directory. `mark` is how the log's
 * path goes on from there. */
static bool find_build_dir(pid_t pid, const char *mark, char dir[LIMIT_PATH])
{
    char path[32], *found = NULL;
    text_format(path, sizeof path, "/proc/%d/fd", pid);
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    for (const struct dirent *entry; !found && (entry = readdir(listing));) {
        ssize_t size = readlinkat(dirfd(listing), entry->d_name, dir, LIMIT_PATH - 1);
        dir[MAX_OF(size, 0)] = '\0';
        /* The first three are the user's. */
        found = strtol(entry->d_name, NULL, 10) > STDERR_FILENO ? strstr(dir, mark) : NULL;
    }
    closedir(listing);
    if (found)
        *found = '\0';
    return found;
}

/* The value of the last of these options: joined to it, after '=', or the next word. */
static const char *option_value(const struct strings *words, const char *option, const char *value)
{
    for (size_t i = 0; i < words->count; i++) {
        if (!text_starts_with(words->items[i], option))
            continue;
        const char *rest = words->items[i] + strlen(option);
        value = *rest ? rest + (*rest == '=') : words->items[i + 1];
    }
    return value;
}

static double positive_or_infinite(double number)
{
    return number > 0 ? number : INFINITY;
}

static double usual_for_ctest(const char *dir, const struct strings *words)
{
    static const char setting[] = "\nTimeOut:";
    const char *chosen = option_value(words, "--timeout", NULL);
    if (chosen)
        return positive_or_infinite(strtod(chosen, NULL));
    for (size_t i = 0; i < words->count; i++)
        if (word_is_in(words->items[i], "--preset* -S* --script* --test-timeout"))
            return UNKNOWN_SECONDS;
    struct buf text = {0};
    char *path = path_join(dir, "DartConfiguration.tcl");
    const char *line = file_read(path, MIB, &text, NULL) ? NULL : strstr(buf_text(&text), setting);
    double seconds = positive_or_infinite(line ? strtod(line + strlen(setting), NULL) : 0);
    free(path);
    buf_free(&text);
    return seconds;
}

/* Meson may add arguments to the declared ones. */
static bool starts_with_command(const struct strings *argv, const json_t *command)
{
    size_t count = json_array_size(command);
    bool matches = count && count <= argv->count;
    for (size_t i = 0; matches && i < count; i++) {
        const char *word = json_string_value(json_array_get(command, i));
        matches = word && !strcmp(word, argv->items[i]);
    }
    return matches;
}

/* 0 for a benchmark, and for a test under a wrapper such as gdb. */
static double timeout_for_meson(const char *dir, const struct strings *words,
                                const struct strings *argv)
{
    if (strings_contain(words, "--benchmark"))
        return 0;
    char *path = path_join(dir, "meson-info/intro-tests.json");
    json_t *tests = json_load_file(path, 0, NULL);
    double least = 0;
    for (size_t i = 0; i < json_array_size(tests); i++) {
        const json_t *test = json_array_get(tests, i);
        double seconds = positive_or_infinite(json_number_value(json_object_get(test, "timeout")));
        if (starts_with_command(argv, json_object_get(test, "cmd")))
            least = least > 0 ? MIN_OF(least, seconds) : seconds;
    }
    json_decref(tests);
    free(path);
    const char *factor = option_value(words, "--timeout-multiplier", option_value(words, "-t", 0));
    return least > 0 && factor ? least * positive_or_infinite(strtod(factor, NULL)) : least;
}

uint32_t test_timeout_find(const char *runner, pid_t pid, char **argv)
{
    char dir[LIMIT_PATH];
    bool is_ctest = !strcmp(runner, "ctest");
    if (!find_build_dir(pid, is_ctest ? "/Testing/Temporary/LastTest" : "/meson-logs/", dir))
        return 0;
    struct strings words = {0}, command = strings_borrow(argv);
    read_arguments(pid, &words);
    double seconds = is_ctest ? ctest_file_timeout(dir, &command, usual_for_ctest(dir, &words))
                              : timeout_for_meson(dir, &words, &command);
    strings_free(&words);
    return seconds > 0 ? (uint32_t)MIN_OF(MAX_OF(seconds * 1000, 1), TASK_NO_TIMEOUT) : 0;
}
