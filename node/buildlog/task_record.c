/* What happens to a task, noted as it happens. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "node/io/exit_watch.h"
#include "node/buildlog/state.h"
#include "node/origin/cache_lookup.h"
#include "node/wrapper/task_log.h"

/* NULL if the command names no file. */
static const char *file_of(const struct request *request)
{
    char **argv = request->task.argv.items;
    if (request->plan.placement == PLACE_ANYWHERE && !request->task.is_general)
        return plan_name(&request->plan);
    const char *source = record_source_of(argv);
    for (size_t i = 1; !source && argv[i]; i++)
        if (!strcmp(argv[i], "-o"))
            source = argv[i + 1];
    return source;
}

static char *name_of(const struct request *request, const char *file)
{
    const struct strings *argv = &request->task.argv;
    struct buf words = {0};
    if (file)
        return path_join(request->task.cwd, file);
    buf_printf(&words, "%s", path_name(argv->items[0]));
    for (size_t i = 1; i < argv->count && words.size < 60; i++)
        buf_printf(&words, " %.60s", argv->items[i]);
    return buf_take_text(&words);
}

void logbook_begin(struct request *request)
{
    struct logbook *logbook = request->origin->logbook;
    const char *file = file_of(request);
    /* `cc --version` is no build. */
    bool may_begin = file || request->task.is_general;
    uint64_t build = logbook_join(logbook, &request->task, may_begin);
    if (!build)
        return;
    struct log_entry *entry = request->entry = mem_new(sizeof *entry);
    entry->logbook = logbook;
    entry->build = build;
    entry->start = clock_us();
    entry->path = name_of(request, file);
    entry->miss = recall_mode(&request->task.env) == CACHE_OFF ? MISS_OFF : MISS_NONE;
}

static struct log_entry *entry_of(const struct lease *lease)
{
    return ((const struct request *)lease->job->owner)->entry;
}

static struct stint *add_stint(struct log_entry *entry, uint64_t lease)
{
    /* The last place is reused, so that the run that counts is always there. */
    if (entry->stints.count == LIMIT_LOGBOOK_RUNS)
        entry->stints.count--;
    VEC_PUSH(entry->stints, ((struct stint){.lease = lease, .start = clock_us()}));
    return &entry->stints.items[entry->stints.count - 1];
}

void logbook_lent(const struct lease *lease)
{
    const struct loan *loan = lease->lender->owner;
    if (entry_of(lease))
        text_copy(add_stint(entry_of(lease), lease->id)->node, LIMIT_NAME,
                  loan->member.vitals.name);
}

/* With a NULL `lease`, all that are on lenders. Returns the last that it ended. */
static struct stint *end_stints(struct log_entry *entry, const struct lease *lease, enum fate fate)
{
    struct stint *ended = NULL;
    for (size_t i = 0; entry && i < entry->stints.count; i++) {
        struct stint *stint = &entry->stints.items[i];
        if (stint->lease && !stint->end && (!lease || stint->lease == lease->id)) {
            stint->end = clock_us();
            stint->fate = fate;
            ended = stint;
        }
    }
    return ended;
}

void logbook_lease_ended(const struct lease *lease, enum fate fate)
{
    end_stints(entry_of(lease), lease, fate);
}

void logbook_result(const struct lease *lease, const wire_value *result, bool is_accepted)
{
    struct log_entry *entry = entry_of(lease);
    struct stint *stint = end_stints(entry, lease, is_accepted ? FATE_USED : FATE_REFUSED);
    char uncached[LIMIT_REASON];
    if (!stint)
        return;
    stint->fetch_us = wire_uint(result, "fetch_us");
    stint->wall_us = wire_uint(result, "wall_us");
    stint->cpu_ms = wire_u32(result, "cpu_ms");
    if (is_accepted && !lease->note && wire_text(result, "uncached", uncached, sizeof uncached))
        logbook_set_text(&entry->uncached, uncached);
}

void logbook_at_home(struct request *request)
{
    struct log_entry *entry = request->entry;
    if (!entry || entry->site == SITE_HOME)
        return;
    end_stints(entry, NULL, FATE_CANCELLED);
    add_stint(entry, 0);
    entry->held_at = 0;
    entry->site = SITE_HOME;
    entry->reason_code = request->reason.code;
    logbook_set_text(&entry->reason, request->reason.text);
}

void logbook_answered(struct request *request, const char *node, enum entry_kind where)
{
    struct log_entry *entry = request->entry;
    bool is_cached = where == ENTRY_CACHE;
    if (!entry)
        return;
    end_stints(entry, NULL, is_cached ? FATE_CANCELLED : FATE_OUTRUN);
    entry->site = is_cached ? SITE_CACHE : where == ENTRY_LOCAL ? SITE_HOME : SITE_PEER;
    logbook_set_text(&entry->node, node);
    if (is_cached)
        entry->miss = MISS_NONE;
    if (where == ENTRY_LOCAL) {
        entry->reason_code = REASON_COMPILED_AHEAD;
        logbook_set_text(&entry->reason, reason_of(REASON_COMPILED_AHEAD).text);
    }
}

void logbook_held(struct request *request)
{
    if (request->entry)
        request->entry->held_at = clock_us();
}

void logbook_adopted(struct request *request)
{
    if (request->entry)
        request->entry->asked_at = clock_us();
}

void logbook_forget(struct request *request)
{
    if (request->entry)
        logbook_discard(request->entry);
}

void logbook_uncached(struct request *request, const char *why)
{
    if (request->entry)
        logbook_set_text(&request->entry->uncached, why);
}

static void on_command_ended(void *context)
{
    struct log_entry *entry = context;
    LIST_REMOVE(entry, link);
    logbook_file(entry);
}

void logbook_end(struct request *request)
{
    struct log_entry *entry = request->entry;
    if (!entry)
        return;
    end_stints(entry, NULL, FATE_CANCELLED);
    /* What is run only to verify a result has not missed the cache. */
    bool has_run = entry->site == SITE_HOME && !request->sample.is_drawn;
    if (has_run && !entry->miss) {
        entry->miss = MISS_NEVER;
        logbook_set_text(&entry->detail, "it stays home");
    }
    /* A wrapper that watches for the cache has stayed until the command's end. */
    if (entry->site == SITE_HOME && !request_is_at_home(request))
        entry->watch =
            exit_watch_start(request->origin->loop, request->pid, on_command_ended, entry);
    if (has_run && request_is_at_home(request) && !entry->has_testified && !entry->uncached)
        logbook_set_text(&entry->uncached, "it failed or was stopped");
    if (entry->watch)
        LIST_INSERT_HEAD(&entry->logbook->watched, entry, link);
    else
        logbook_file(entry);
}
