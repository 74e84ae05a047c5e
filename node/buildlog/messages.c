#include "node/buildlog/messages.h"

#include <string.h>
#include <time.h>

#include "base/str.h"

/* The task's detail goes between `before` and `after`. */
static const struct {
    const char *name, *before, *after, *help;
} misses[MISS_COUNT] = {
    [MISS_NONE] = {"", "", "", ""},
    [MISS_OFF] = {"off", "the cache is off (MESH_CACHE)", "", "Unset MESH_CACHE."},
    [MISS_NEVER] = {"never", "never cached: ", "", ""},
    [MISS_FIRST] = {"first", "first time: no earlier compile of it is known here", "",
                    "Nothing: the next build will find it."},
    [MISS_FIRST_HERE] = {"first", "first time in this directory, to which its command ties it", "",
                         "The next build will find it. With MESH_REPRODUCIBLE=1, other directories "
                         "and users would too."},
    [MISS_SOURCE] = {"source", "the source changed", "", ""},
    [MISS_COMMAND] = {"command", "the command changed: ", "",
                      "Keep the options the same from build to build."},
    [MISS_VARIABLE] = {"variable", "the environment changed: ", "",
                       "Keep the variables the same from build to build."},
    [MISS_CHANGED] = {"changed", "", " changed",
                      "If that happens often, include it in fewer sources, and keep dates and "
                      "version numbers out of it."},
    [MISS_APPEARED] = {"appeared", "", " appeared, where the last compile found nothing",
                       "If it hides another header by mistake, remove or rename it."},
    [MISS_VANISHED] = {"vanished", "", " vanished", ""},
    [MISS_DIR] = {"folder", "it was compiled in another directory, ", ", and is tied to it",
                  "Set MESH_REPRODUCIBLE=1 in both. If it is set, see \"Sharing between "
                  "directories\" in docs/cache.md."},
    [MISS_PASSED_OVER] =
        {"passed-over", "a result was found but not used: ", "",
         "Remove old outputs that are hard links or symlinks, or have another owner or mode."},
    [MISS_GONE] = {"gone", "its files and command are the same, but no result fits", "",
                   "It was cleared or evicted (see `mesh cache`), or depends on file times or the "
                   "terminal."},
};

const char *buildlog_attempt_name(enum attempt_result ending)
{
    static const char *const names[ATTEMPT_COUNT] = {"used",      "lost a race",     "handed back",
                                                     "peer lost", "result not used", "cancelled"};
    return names[ending];
}

const char *buildlog_summary(const struct logged_build *build, char out[BUILDLOG_TEXT_SIZE])
{
    size_t counts[WHERE_COUNT] = {0};
    char date[32] = "", cancelled[48] = "";
    struct tm parts;
    for (size_t i = 0; i < build->tasks.count; i++)
        counts[build->tasks.items[i].where]++;
    if (localtime_r(&(time_t){(time_t)build->date}, &parts))
        strftime(date, sizeof date, "%F %T", &parts);
    if (counts[WHERE_NOWHERE])
        text_format(cancelled, sizeof cancelled, ", %zu cancelled", counts[WHERE_NOWHERE]);
    text_format(out, BUILDLOG_TEXT_SIZE,
                "%zu task%s in %.2f s from %s: %zu on peers, %zu here, %zu from the cache%s%s",
                build->tasks.count, build->tasks.count == 1 ? "" : "s", (double)build->length / 1e6,
                date, counts[WHERE_REMOTE], counts[WHERE_LOCAL], counts[WHERE_CACHE], cancelled,
                build->is_cut ? ". The log was full, so later tasks are missing" : "");
    return out;
}

/* What could not be stored will miss every time, which matters more than that it is new. */
static bool is_unstorable(const struct logged_task *task)
{
    return task->uncached[0] &&
           (task->miss == MISS_FIRST || task->miss == MISS_FIRST_HERE || task->miss == MISS_GONE);
}

const char *buildlog_miss_name(const struct logged_task *task)
{
    return is_unstorable(task) ? "uncached" : misses[task->miss].name;
}

const char *buildlog_miss_text(const struct logged_task *task, char out[BUILDLOG_TEXT_SIZE])
{
    if (is_unstorable(task))
        text_format(out, BUILDLOG_TEXT_SIZE, "not stored: %s", task->uncached);
    else if (task->miss)
        text_format(out, BUILDLOG_TEXT_SIZE, "%s%s%s%s%s", misses[task->miss].before, task->detail,
                    misses[task->miss].after, task->uncached[0] ? "; not stored: " : "",
                    task->uncached);
    else
        out[0] = '\0';
    return out;
}

const char *buildlog_miss_advice(const struct logged_task *task)
{
    /* Only the text of this reason is sent and stored. It is fixed, and names no file. */
    if (!strcmp(task->uncached, reason_of(REASON_CLOCK).text))
        return reason_advice(REASON_CLOCK);
    return is_unstorable(task) ? "docs/cache.md lists what is never cached."
                               : misses[task->miss].help;
}

const char *buildlog_local_advice(const struct logged_task *task)
{
    return task->where == WHERE_LOCAL ? reason_advice(task->reason_code) : "";
}
