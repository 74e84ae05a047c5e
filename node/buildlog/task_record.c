/* What happens to a task, noted as it happens. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"
#include "node/buildlog/state.h"
#include "node/io/exit_watch.h"
#include "node/origin/cache_lookup.h"
#include "toolchain/compiler/compiler.h"

/* NULL if the command names no file. */
static const char *file_of(const struct request *request)
{
    char **argv = request->task.argv.items;
    if (request->plan.placement == PLACE_ANYWHERE && !request->task.is_generic)
        return plan_name(&request->plan);
    const char *source = command_source(argv);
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

void buildlog_begin(struct request *request)
{
    struct buildlog *buildlog = request->origin->buildlog;
    const char *file = file_of(request);
    /* `cc --version` is no build. */
    bool may_begin = file || request->task.is_generic;
    uint64_t build = buildlog_join(buildlog, &request->task, may_begin);
    if (!build)
        return;
    struct buildlog_task *entry = request->entry = mem_new(sizeof *entry);
    entry->buildlog = buildlog;
    entry->build = build;
    entry->start = clock_us();
    entry->path = name_of(request, file);
    entry->miss = cache_lookup_mode(&request->task.env) == CACHE_OFF ? MISS_OFF : MISS_NONE;
}

static struct buildlog_task *entry_of(const struct dispatch_lease *lease)
{
    return ((const struct request *)lease->job->owner)->entry;
}

static struct task_attempt *add_attempt(struct buildlog_task *entry, uint64_t lease)
{
    /* The last place is reused, so that the run that counts is always there. */
    if (entry->attempts.count == LIMIT_BUILDLOG_RUNS)
        entry->attempts.count--;
    VEC_PUSH(entry->attempts, ((struct task_attempt){.lease = lease, .start = clock_us()}));
    return &entry->attempts.items[entry->attempts.count - 1];
}

void buildlog_lent(const struct dispatch_lease *lease)
{
    const struct lender_conn *conn = lease->lender->owner;
    if (entry_of(lease))
        text_copy(add_attempt(entry_of(lease), lease->id)->node, LIMIT_NAME,
                  conn->member.status.name);
}

/* With a NULL `lease`, all that are on lenders. Returns the last that it ended. */
static struct task_attempt *end_attempts(struct buildlog_task *entry,
                                         const struct dispatch_lease *lease,
                                         enum attempt_result ending)
{
    struct task_attempt *ended = NULL;
    for (size_t i = 0; entry && i < entry->attempts.count; i++) {
        struct task_attempt *attempt = &entry->attempts.items[i];
        if (attempt->lease && !attempt->end && (!lease || attempt->lease == lease->id)) {
            attempt->end = clock_us();
            attempt->ending = ending;
            ended = attempt;
        }
    }
    return ended;
}

void buildlog_lease_ended(const struct dispatch_lease *lease, enum attempt_result ending)
{
    end_attempts(entry_of(lease), lease, ending);
}

void buildlog_result(const struct dispatch_lease *lease, const wire_value *result, bool is_accepted)
{
    struct buildlog_task *entry = entry_of(lease);
    struct task_attempt *attempt =
        end_attempts(entry, lease, is_accepted ? ATTEMPT_USED : ATTEMPT_REFUSED);
    char uncached[LIMIT_REASON];
    if (!attempt)
        return;
    attempt->fetch_us = wire_uint(result, "fetch_us");
    attempt->wall_us = wire_uint(result, "wall_us");
    attempt->cpu_ms = wire_u32(result, "cpu_ms");
    if (is_accepted && !lease->note && wire_text(result, "uncached", uncached, sizeof uncached))
        buildlog_set_text(&entry->uncached, uncached);
}

void buildlog_run_locally(struct request *request)
{
    struct buildlog_task *entry = request->entry;
    if (!entry || entry->site == SITE_LOCAL)
        return;
    end_attempts(entry, NULL, ATTEMPT_CANCELLED);
    add_attempt(entry, 0);
    entry->held_at = 0;
    entry->site = SITE_LOCAL;
    entry->reason_code = request->reason.code;
    buildlog_set_text(&entry->reason, request->reason.text);
}

void buildlog_answered(struct request *request, const char *node, enum history_kind where)
{
    struct buildlog_task *entry = request->entry;
    bool is_cached = where == HISTORY_CACHE;
    if (!entry)
        return;
    end_attempts(entry, NULL, is_cached ? ATTEMPT_CANCELLED : ATTEMPT_LOST_RACE);
    entry->site = is_cached ? SITE_CACHE : where == HISTORY_LOCAL ? SITE_LOCAL : SITE_PEER;
    buildlog_set_text(&entry->node, node);
    if (is_cached)
        entry->miss = MISS_NONE;
    if (where == HISTORY_LOCAL) {
        entry->reason_code = REASON_COMPILED_AHEAD;
        buildlog_set_text(&entry->reason, reason_of(REASON_COMPILED_AHEAD).text);
    }
}

void buildlog_held(struct request *request)
{
    if (request->entry)
        request->entry->held_at = clock_us();
}

void buildlog_adopted(struct request *request)
{
    if (request->entry)
        request->entry->asked_at = clock_us();
}

void buildlog_forget(struct request *request)
{
    if (request->entry)
        buildlog_discard(request->entry);
}

void buildlog_uncached(struct request *request, const char *why)
{
    if (request->entry)
        buildlog_set_text(&request->entry->uncached, why);
}

static void on_command_ended(void *context)
{
    struct buildlog_task *entry = context;
    LIST_REMOVE(entry, link);
    buildlog_file(entry);
}

void buildlog_end(struct request *request)
{
    struct buildlog_task *entry = request->entry;
    if (!entry)
        return;
    end_attempts(entry, NULL, ATTEMPT_CANCELLED);
    /* What is run only to verify a result has not missed the cache. */
    bool has_run = entry->site == SITE_LOCAL && !request->sample.is_drawn;
    if (has_run && !entry->miss) {
        entry->miss = MISS_NEVER;
        buildlog_set_text(&entry->detail, "it stays home");
    }
    /* A wrapper that watches for the cache has stayed until the command's end. */
    if (entry->site == SITE_LOCAL && !request_is_local(request))
        entry->watch =
            exit_watch_start(request->origin->loop, request->pid, on_command_ended, entry);
    if (has_run && request_is_local(request) && !entry->is_stored && !entry->uncached)
        buildlog_set_text(&entry->uncached, "it failed or was stopped");
    if (entry->watch)
        LIST_INSERT_HEAD(&entry->buildlog->watched, entry, link);
    else
        buildlog_file(entry);
}
