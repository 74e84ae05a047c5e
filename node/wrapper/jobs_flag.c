#include "node/wrapper/jobs_flag.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "node/host/sysinfo.h"
#include "node/preload/environment.h"
#include "node/preload/program_names.h"
#include "toolchain/action/makeflags.h"

#define MAKE_OPTIONS_WITH_VALUE "CEfIoW"
#define MAKE_LONG_OPTIONS_WITH_VALUE                                                               \
    "--directory --eval --file --makefile --include-dir --old-file --assume-old --what-if "        \
    "--new-file --assume-new"
/* ninja runs this many more jobs than there are cores, at most. */
#define NINJA_EXTRA_JOBS 2
#define SPARE_DESCRIPTORS 32
#define LONGEST_CMAKE_CACHE (16 * MIB)

/* What follows the name of an option that sets the jobs; NULL for any other word. */
static const char *jobs_value(const char *word)
{
    if (text_starts_with(word, "--jobserver-"))
        return NULL;
    if (text_starts_with(word, "--jobs") || text_starts_with(word, "--parallel"))
        return word + strcspn(word, "=");
    const char *letter = word[0] == '-' ? word + 1 + strspn(word + 1, SHORT_SWITCHES) : "";
    return *letter == 'j' ? letter + 1 : NULL;
}

int64_t jobs_flag_read(char *const *words, int64_t jobs)
{
    for (; words && *words; words++) {
        const char *value = jobs_value(*words);
        if (!value)
            continue;
        if (!*value && words[1] && isdigit((unsigned char)words[1][0]))
            value = words[1];
        unsigned long number = strtoul(value + (*value == '='), NULL, 10);
        jobs = *value ? (int64_t)MIN_OF(number, UINT32_MAX) : JOBS_NO_LIMIT;
    }
    return jobs;
}

int64_t jobs_flag_read_makeflags(const char *flags, int64_t jobs)
{
    char *text = mem_format("%s%s", flags && flags[0] == '-' ? "" : "-", flags ? flags : "");
    struct strings words = {0};
    makeflags_split(text, &words);
    jobs = jobs_flag_read(words.items, jobs);
    strings_free(&words);
    free(text);
    return jobs;
}

static bool file_sets_jobs(const char *dir, const char *name)
{
    char *path = path_join(dir, name);
    struct buf text = {0};
    bool found = false;
    file_read(path, LIMIT_SETTINGS_FILE, &text, NULL);
    for (char *rest = buf_text(&text); !found && rest;) {
        const char *line = strsep(&rest, "\n");
        found = word_is_in(line + strspn(line, " \t"), "jobs* build.jobs*");
    }
    buf_free(&text);
    free(path);
    return found;
}

/* cargo reads its settings in and above the working directory, and in its home. */
static bool cargo_has_jobs(char *const *argv)
{
    char dir[LIMIT_PATH];
    const char *own = getenv("CARGO_HOME"), *home = getenv("HOME");
    bool found =
        getenv("CARGO_BUILD_JOBS") || (own ? file_sets_jobs(own, "config.toml")
                                           : home && file_sets_jobs(home, ".cargo/config.toml"));
    for (; *argv; argv++)
        found |= strstr(*argv, "build.jobs") != NULL;
    for (char *end = getcwd(dir, sizeof dir) ? dir + strlen(dir) : NULL; !found && end && end > dir;
         end = strrchr(dir, '/')) {
        *end = '\0';
        found = file_sets_jobs(dir, ".cargo/config.toml") || file_sets_jobs(dir, ".cargo/config");
    }
    return found;
}

/* 0 stands for a number that is set elsewhere. */
static int64_t choice_of_user(char *const *argv)
{
    /* Another program's -j may mean anything. */
    int64_t jobs =
        jobs_flag_read(name_is_build_tool(path_name(argv[0])) ? argv + 1 : NULL, JOBS_UNSET);
    if (jobs != JOBS_UNSET)
        return jobs;
    if (program_is_named(argv[0], "cmake") && getenv("CMAKE_BUILD_PARALLEL_LEVEL"))
        return 0;
    if (program_is_named(argv[0], "cargo") && cargo_has_jobs(argv))
        return 0;
    char *server = makeflags_job_server(getenv("MAKEFLAGS"));
    jobs = server ? 0 : jobs_flag_read_makeflags(getenv("MAKEFLAGS"), JOBS_UNSET);
    free(server);
    return jobs;
}

static bool takes_next_word(const char *option)
{
    const char *letter = option + 1 + strspn(option + 1, SHORT_SWITCHES);
    return word_is_in(option, MAKE_LONG_OPTIONS_WITH_VALUE) ||
           (letter[0] && !letter[1] && strchr(MAKE_OPTIONS_WITH_VALUE, letter[0]));
}

static unsigned count_goals(char *const *words)
{
    unsigned goals = 0;
    for (; *words; words++) {
        if (words[0][0] != '-')
            goals += !strchr(*words, '=');
        else if (words[1] && takes_next_word(*words))
            words++;
    }
    return goals;
}

static bool is_ninja_dir(const char *dir)
{
    char *path = path_join(dir, "CMakeCache.txt");
    struct buf cache = {0};
    bool found = !file_read(path, LONGEST_CMAKE_CACHE, &cache, NULL) &&
                 strstr(buf_text(&cache), "\nCMAKE_GENERATOR:INTERNAL=Ninja");
    buf_free(&cache);
    free(path);
    return found;
}

static bool is_cmake_build(char *const *argv)
{
    return program_is_named(argv[0], "cmake") && argv[1] && !strcmp(argv[1], "--build") && argv[2];
}

/* These two return the index of the argument that -j goes after, or -1. It is never put in the
 * environment, where a serial tool further down would find it. */
static int place_for_parallel_tool(char *const *argv)
{
    if (program_is_named(argv[0], "ninja ninja-build samu run-clang-tidy*"))
        return 0;
    if (program_is_named(argv[0], "cargo")) {
        int at = 1;
        while (argv[at] &&
               word_is_in(argv[at], "+* -q -v* --quiet --verbose --offline --locked --frozen"))
            at++;
        return argv[at] && word_is_in(argv[at], "build b check c test t run r bench install rustc")
                   ? at
                   : -1;
    }
    if (program_is_named(argv[0], "meson") && argv[1] && !strcmp(argv[1], "compile"))
        return 1;
    return is_cmake_build(argv) && is_ninja_dir(argv[2]) ? 2 : -1;
}

/* make works on all its goals at once, and `clean all` would undo itself. */
static int place_for_all_recipes(char *const *argv)
{
    if (program_is_named(argv[0], "make gmake"))
        return count_goals(argv + 1) <= 1 ? 0 : -1;
    return is_cmake_build(argv) && argv[2][0] != '-' && count_goals(argv + 3) <= 1 ? 2 : -1;
}

static unsigned fit_limit(unsigned jobs, int resource, rlim_t spare, rlim_t per_job)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit))
        return jobs;
    return (unsigned)MIN_OF(jobs, (limit.rlim_cur - MIN_OF(limit.rlim_cur, spare)) / per_job);
}

/* ninja holds a pipe for each job, and `make -O` two files. Raising a limit would show in the
 * recipes. */
unsigned jobs_flag_fit_limits(unsigned jobs)
{
    return fit_limit(fit_limit(jobs, RLIMIT_NOFILE, SPARE_DESCRIPTORS, 2), RLIMIT_NPROC, 0, 8);
}

bool jobs_flag_apply(char *const *argv, unsigned (*ask_jobs)(void), struct strings *command)
{
    int64_t choice = choice_of_user(argv);
    int place = place_for_parallel_tool(argv);
    unsigned by_default = place < 0 ? 1 : sysinfo_cpus() + NINJA_EXTRA_JOBS;
    if (place < 0 && getenv(ENV_BUILD_RECIPES))
        place = place_for_all_recipes(argv);
    unsigned jobs = choice == JOBS_UNSET && place >= 0 ? ask_jobs() : 0;
    jobs = jobs_flag_fit_limits(jobs);
    for (int i = 0; argv[i]; i++) {
        strings_add(command, argv[i]);
        if (i == place && jobs > by_default)
            strings_adopt(command, mem_format("-j%u", jobs));
    }
    return jobs > by_default || choice == JOBS_NO_LIMIT;
}
