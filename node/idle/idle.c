#include "node/idle/idle.h"

#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/str.h"
#include "node/idle/source.h"
#include "node/idle/combine.h"

#define REPORT_LIFE_MS (3 * PRESENCE_REPORT_MS)
#define NAMES_SIZE 80

static const struct {
    const struct source_kind *kind;
    enum presence_sources group;
} kinds[] = {
    {&source_evdev, PRESENCE_DEVICES},    {&source_input_helper, PRESENCE_INPUT_HELPER},
    {&source_x11, PRESENCE_SESSION},      {&source_wayland, PRESENCE_SESSION},
    {&source_mutter, PRESENCE_SESSION},   {&source_logind, PRESENCE_MACHINE},
    {&source_terminal, PRESENCE_MACHINE},
};

struct report {
    uid_t user;
    bool is_present;
    uint64_t expires_ms;
};

struct presence {
    struct source_context context; /* first, so that one leads to the other */
    struct source *sources[COUNT_OF(kinds)];
    VEC(struct report) reports;
    uv_timer_t *tick, *notice;
    bool is_present;
    char names[NAMES_SIZE];
    void (*changed)(void *context);
    void *changed_context;
};

static void add_name(char names[NAMES_SIZE], const char *name)
{
    size_t used = strlen(names);
    text_format(names + used, NAMES_SIZE - used, "%s%s", used ? ", " : "", name);
}

/* Returns whether either answer changed. */
static bool judge(struct presence *presence)
{
    struct finding findings[COUNT_OF(kinds) + LIMIT_DESKTOPS];
    size_t count = 0;
    char names[NAMES_SIZE] = "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!presence->sources[i])
            continue;
        findings[count++] = presence->sources[i]->finding;
        if (presence->sources[i]->finding.activity != ACTIVITY_UNKNOWN)
            add_name(names, kinds[i].kind->name);
    }
    for (size_t i = 0; i < presence->reports.count; i++) {
        const struct report *report = &presence->reports.items[i];
        findings[count++] =
            (struct finding){.activity = report->is_present ? ACTIVITY_PRESENT : ACTIVITY_AWAY,
                             .sight = SIGHT_USER,
                             .user = report->user};
    }
    if (presence->reports.count)
        add_name(names, "tray");

    bool is_present = verdict_is_present(findings, count);
    bool has_changed = is_present != presence->is_present || strcmp(names, presence->names) != 0;
    presence->is_present = is_present;
    text_copy(presence->names, sizeof presence->names, names);
    return has_changed;
}

static void on_notice(uv_timer_t *timer)
{
    struct presence *presence = timer->data;
    presence->changed(presence->changed_context);
}

/* The caller hears of it from a timer, with no source on the stack, so it may even close us. */
static void on_finding(struct source_context *context)
{
    struct presence *presence = (struct presence *)context;
    if (judge(presence) && presence->changed)
        uv_timer_start(presence->notice, on_notice, 0, 0);
}

static void on_logins(struct source_context *context)
{
    struct presence *presence = (struct presence *)context;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].kind == &source_terminal)
            source_terminal.tick(presence->sources[i]);
}

static void on_tick(uv_timer_t *timer)
{
    struct presence *presence = timer->data;
    for (size_t i = presence->reports.count; i-- > 0;)
        if (presence->reports.items[i].expires_ms <= uv_now(timer->loop))
            VEC_SWAP_REMOVE(presence->reports, i);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (presence->sources[i])
            kinds[i].kind->tick(presence->sources[i]);
    on_finding(&presence->context);
}

/* With no idle time at all, input would never count. */
static uint64_t idle_ms(uint32_t seconds)
{
    return (uint64_t)MAX_OF(seconds, 1) * 1000;
}

struct presence *presence_open(uv_loop_t *loop, unsigned sources, uint32_t idle_after_seconds,
                               void (*changed)(void *context), void *context)
{
    struct presence *presence = mem_new(sizeof *presence);
    presence->context = (struct source_context){.loop = loop,
                                                .idle_after_ms = idle_ms(idle_after_seconds),
                                                .root = "",
                                                .changed = on_finding,
                                                .logins_changed = on_logins};
    presence->is_present = true;
    presence->changed = changed;
    presence->changed_context = context;
    presence->tick = source_timer(loop, presence);
    presence->notice = source_timer(loop, presence);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (sources & kinds[i].group)
            presence->sources[i] = kinds[i].kind->open(&presence->context);
    uv_timer_start(presence->tick, on_tick, SOURCE_TICK_MS, SOURCE_TICK_MS);
    on_tick(presence->tick);
    return presence;
}

void presence_close(struct presence *presence)
{
    if (!presence)
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (presence->sources[i])
            kinds[i].kind->close(presence->sources[i]);
    source_close_handle(presence->tick);
    source_close_handle(presence->notice);
    free(presence->context.logins.items);
    free(presence->reports.items);
    free(presence);
}

void presence_set_idle_after(struct presence *presence, uint32_t seconds)
{
    if (presence->context.idle_after_ms == idle_ms(seconds))
        return;
    presence->context.idle_after_ms = idle_ms(seconds);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (presence->sources[i])
            kinds[i].kind->idle_time_changed(presence->sources[i]);
}

bool presence_is_present(const struct presence *presence)
{
    return presence->is_present;
}

const char *presence_source_names(const struct presence *presence)
{
    return presence->names;
}

/* When there is no room, a user who is present takes the place of another. */
void presence_report(struct presence *presence, uid_t user, bool is_present)
{
    struct report report = {user, is_present, uv_now(presence->context.loop) + REPORT_LIFE_MS};
    size_t at = 0;
    while (at < presence->reports.count && presence->reports.items[at].user != user)
        at++;
    if (at < presence->reports.count)
        presence->reports.items[at] = report;
    else if (at < LIMIT_DESKTOPS)
        VEC_PUSH(presence->reports, report);
    else if (is_present)
        presence->reports.items[0] = report;
    on_finding(&presence->context);
}
