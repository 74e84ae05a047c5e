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
    [MISS_PASSED_OVER] = {"passed-over", "a result was found but not used: ", "",
                          "Remove old outputs that are links or have another owner or mode."},
    [MISS_GONE] = {"gone", "its files and command are the same, but no result fits", "",
                   "It was cleared or evicted (see `mesh cache`), or depends on file times or the "
                   "terminal."},
};

const char *wording_site(enum site site)
{
    static const char *const names[SITE_COUNT] = {"cancelled", "local", "remote", "cache"};
    return names[site];
}

const char *wording_fate(enum fate fate)
{
    static const char *const names[FATE_COUNT] = {"used",      "lost a race",     "handed back",
                                                  "peer lost", "result not used", "cancelled"};
    return names[fate];
}

const char *wording_summary(const struct story *story, char out[WORDING_SIZE])
{
    size_t counts[SITE_COUNT] = {0};
    char date[32] = "", cancelled[48] = "";
    struct tm parts;
    for (size_t i = 0; i < story->deeds.count; i++)
        counts[story->deeds.items[i].site]++;
    if (localtime_r(&(time_t){(time_t)story->date}, &parts))
        strftime(date, sizeof date, "%F %T", &parts);
    if (counts[SITE_NOWHERE])
        text_format(cancelled, sizeof cancelled, ", %zu cancelled", counts[SITE_NOWHERE]);
    text_format(out, WORDING_SIZE,
                "%zu task%s in %.2f s from %s: %zu on peers, %zu here, %zu from the cache%s%s",
                story->deeds.count, story->deeds.count == 1 ? "" : "s", (double)story->length / 1e6,
                date, counts[SITE_PEER], counts[SITE_HOME], counts[SITE_CACHE], cancelled,
                story->is_cut ? ". The record was full, so later tasks are missing" : "");
    return out;
}

/* What could not be stored will miss every time, which matters more than that it is new. */
static bool is_unstorable(const struct deed *deed)
{
    return deed->uncached[0] &&
           (deed->miss == MISS_FIRST || deed->miss == MISS_FIRST_HERE || deed->miss == MISS_GONE);
}

const char *wording_miss_name(const struct deed *deed)
{
    return is_unstorable(deed) ? "uncached" : misses[deed->miss].name;
}

const char *wording_miss(const struct deed *deed, char out[WORDING_SIZE])
{
    if (is_unstorable(deed))
        text_format(out, WORDING_SIZE, "not stored: %s", deed->uncached);
    else if (deed->miss)
        text_format(out, WORDING_SIZE, "%s%s%s%s%s", misses[deed->miss].before, deed->detail,
                    misses[deed->miss].after, deed->uncached[0] ? "; not stored: " : "",
                    deed->uncached);
    else
        out[0] = '\0';
    return out;
}

const char *wording_miss_help(const struct deed *deed)
{
    if (!strcmp(deed->uncached, reason_of(REASON_CLOCK).text))
        return reason_advice(REASON_CLOCK);
    return is_unstorable(deed) ? "docs/cache.md lists what is never cached."
                               : misses[deed->miss].help;
}

const char *wording_home_help(const struct deed *deed)
{
    return deed->site == SITE_HOME ? reason_advice(deed->reason_code) : "";
}
