#include "node/build/parallel.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "node/wrapper/names.h"

#define CMAKE_LEVEL "CMAKE_BUILD_PARALLEL_LEVEL"
/* The short options of make and ninja that can come before a j, as in -kj4. */
#define SHORT_SWITCHES "BbdeikLmnpqRrSstvw"

static bool is_tool(char *const *argv, const char *names)
{
    return name_is_among(path_name(argv[0]), strlen(path_name(argv[0])), names);
}

static bool is_jobs_option(const char *word)
{
    return text_starts_with(word, "--jobs") || text_starts_with(word, "--parallel") ||
           (word[0] == '-' && word[1 + strspn(word + 1, SHORT_SWITCHES)] == 'j');
}

static bool command_has_jobs(char *const *argv)
{
    /* Another program's -j may mean anything. */
    if (!name_is_build_tool(path_name(argv[0])))
        return false;
    for (size_t i = 1; argv[i]; i++)
        if (is_jobs_option(argv[i]))
            return true;
    return false;
}

static void take_number(const char *text, unsigned *jobs)
{
    unsigned long number = strtoul(text, NULL, 10);
    if (number && number <= INT32_MAX)
        *jobs = (unsigned)number;
}

/* Whether MAKEFLAGS sets the jobs. If it gives their number, that replaces `jobs`. */
static bool makeflags_have_jobs(unsigned *jobs)
{
    const char *flags = getenv("MAKEFLAGS");
    char *words = mem_format("%s%s", flags && flags[0] == '-' ? "" : "-", flags ? flags : "");
    bool found = false;
    for (char *rest = words, *word; (word = strsep(&rest, " ")) && strcmp(word, "--") != 0;) {
        if (!is_jobs_option(word))
            continue;
        found = true;
        const char *digits = word + strcspn(word, "0123456789");
        if (!text_starts_with(word, "--jobserver"))
            take_number(digits[0] || !rest ? digits : rest, jobs);
    }
    free(words);
    return found;
}

static void add_to_makeflags(unsigned jobs)
{
    const char *flags = getenv("MAKEFLAGS");
    flags = flags ? flags : "";
    /* Bare letters must stay first, and variables follow a "--". */
    const char *variables = text_starts_with(flags, "-- ") ? flags : strstr(flags, " -- ");
    int options = (int)(variables ? (size_t)(variables - flags) : strlen(flags));
    char *value = mem_format("%.*s%s-j%u%s%s", options, flags, options ? " " : "", jobs,
                             variables == flags ? " " : "", flags + options);
    setenv("MAKEFLAGS", value, 1);
    free(value);
}

/* The index of the argument that -j goes after, or -1 for a tool that reads the environment. */
static int place_of_option(char *const *argv)
{
    if (is_tool(argv, "ninja ninja-build samu scons"))
        return 0;
    return is_tool(argv, "meson") && argv[1] && !strcmp(argv[1], "compile") ? 1 : -1;
}

static void set_variables(char *const *argv, unsigned jobs, bool make_has_jobs)
{
    char number[16];
    text_format(number, sizeof number, "%u", jobs);
    if (!make_has_jobs && !is_tool(argv, "cmake"))
        add_to_makeflags(jobs);
    /* Below make, CMake's own -j would leave the job server and multiply the jobs. */
    if (!is_tool(argv, "make gmake bmake"))
        setenv(CMAKE_LEVEL, number, 0);
}

void parallel_apply(char *const *argv, unsigned jobs, struct strings *command)
{
    int place = -1;
    if (!command_has_jobs(argv)) {
        bool make_has_jobs = makeflags_have_jobs(&jobs);
        const char *level = getenv(CMAKE_LEVEL);
        if (level)
            take_number(level, &jobs);
        place = place_of_option(argv);
        if (place < 0)
            set_variables(argv, jobs, make_has_jobs);
    }
    for (int i = 0; argv[i]; i++) {
        strings_add(command, argv[i]);
        if (i == place)
            strings_adopt(command, mem_format("-j%u", jobs));
    }
}
