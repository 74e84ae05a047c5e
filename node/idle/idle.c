#include "node/idle/idle.h"

#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/str.h"
#include "node/idle/source.h"

#define REPORT_LIFE_MS (3 * IDLE_REPORT_MS)
#define NAMES_SIZE 80

static const struct {
    const struct source_kind *kind;
    enum idle_source_groups group;
} kinds[] = {
    {&source_evdev, IDLE_FROM_DEVICES},    {&source_input_helper, IDLE_FROM_INPUT_HELPER},
    {&source_x11, IDLE_FROM_SESSION},      {&source_wayland, IDLE_FROM_SESSION},
    {&source_mutter, IDLE_FROM_SESSION},   {&source_logind, IDLE_FROM_MACHINE},
    {&source_terminal, IDLE_FROM_MACHINE},
};

struct tray_report {
    uid_t user;
    bool is_present;
    uint64_t expires_ms;
};

struct idle_monitor {
    struct source_context context; /* first, so that one leads to the other */
    struct idle_source *sources[COUNT_OF(kinds)];
    VEC(struct tray_report) reports;
    uv_timer_t *tick, *notice;
    bool is_present;
    char names[NAMES_SIZE];
    void (*changed)(void *context);
    void *changed_context;
};

static bool vouches_for(const struct idle_finding *finding, uid_t user)
{
    if (finding->activity != ACTIVITY_AWAY || finding->coverage == COVERAGE_NONE)
        return false;
    return user == ANY_USER || finding->coverage == COVERAGE_ALL ||
           (finding->coverage == COVERAGE_USER && finding->user == user);
}

static bool is_desktop_idle(const struct idle_finding *findings, size_t count, uid_t user)
{
    for (size_t i = 0; i < count; i++)
        if (vouches_for(&findings[i], user))
            return true;
    return false;
}

bool idle_combine(const struct idle_finding *findings, size_t count)
{
    bool is_away = false;
    for (size_t i = 0; i < count; i++) {
        if (findings[i].activity == ACTIVITY_PRESENT)
            return true;
        for (size_t j = 0; j < findings[i].unseen.count; j++)
            if (!is_desktop_idle(findings, count, findings[i].unseen.items[j]))
                return true;
        is_away |= findings[i].activity == ACTIVITY_AWAY;
    }
    return !is_away;
}

static void add_name(char names[NAMES_SIZE], const char *name)
{
    size_t used = strlen(names);
    text_format(names + used, NAMES_SIZE - used, "%s%s", used ? ", " : "", name);
}

/* Returns whether either answer changed. */
static bool evaluate(struct idle_monitor *idle)
{
    struct idle_finding findings[COUNT_OF(kinds) + LIMIT_DESKTOPS];
    size_t count = 0;
    char names[NAMES_SIZE] = "";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!idle->sources[i])
            continue;
        findings[count++] = idle->sources[i]->finding;
        if (idle->sources[i]->finding.activity != ACTIVITY_UNKNOWN)
            add_name(names, kinds[i].kind->name);
    }
    for (size_t i = 0; i < idle->reports.count; i++) {
        const struct tray_report *report = &idle->reports.items[i];
        findings[count++] =
            (struct idle_finding){.activity = report->is_present ? ACTIVITY_PRESENT : ACTIVITY_AWAY,
                                  .coverage = COVERAGE_USER,
                                  .user = report->user};
    }
    if (idle->reports.count)
        add_name(names, "tray");

    bool is_present = idle_combine(findings, count);
    bool has_changed = is_present != idle->is_present || strcmp(names, idle->names) != 0;
    idle->is_present = is_present;
    text_copy(idle->names, sizeof idle->names, names);
    return has_changed;
}

static void on_notice(uv_timer_t *timer)
{
    struct idle_monitor *idle = timer->data;
    idle->changed(idle->changed_context);
}

/* The caller hears of it from a timer, with no source on the stack, so it may even close us. */
static void on_finding(struct source_context *context)
{
    struct idle_monitor *idle = (struct idle_monitor *)context;
    if (evaluate(idle) && idle->changed)
        uv_timer_start(idle->notice, on_notice, 0, 0);
}

static void on_logins(struct source_context *context)
{
    struct idle_monitor *idle = (struct idle_monitor *)context;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].kind == &source_terminal)
            source_terminal.tick(idle->sources[i]);
}

static void on_tick(uv_timer_t *timer)
{
    struct idle_monitor *idle = timer->data;
    for (size_t i = idle->reports.count; i-- > 0;)
        if (idle->reports.items[i].expires_ms <= uv_now(timer->loop))
            VEC_SWAP_REMOVE(idle->reports, i);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (idle->sources[i])
            kinds[i].kind->tick(idle->sources[i]);
    on_finding(&idle->context);
}

/* With no idle time at all, input would never count. */
static uint64_t idle_ms(uint32_t seconds)
{
    return (uint64_t)MAX_OF(seconds, 1) * 1000;
}

struct idle_monitor *idle_open(uv_loop_t *loop, unsigned sources, uint32_t idle_after_seconds,
                               void (*changed)(void *context), void *context)
{
    struct idle_monitor *idle = mem_new(sizeof *idle);
    idle->context = (struct source_context){.loop = loop,
                                            .idle_after_ms = idle_ms(idle_after_seconds),
                                            .root = "",
                                            .changed = on_finding,
                                            .logins_changed = on_logins};
    idle->is_present = true;
    idle->changed = changed;
    idle->changed_context = context;
    idle->tick = source_timer(loop, idle);
    idle->notice = source_timer(loop, idle);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (sources & kinds[i].group)
            idle->sources[i] = kinds[i].kind->open(&idle->context);
    uv_timer_start(idle->tick, on_tick, SOURCE_TICK_MS, SOURCE_TICK_MS);
    on_tick(idle->tick);
    return idle;
}

void idle_close(struct idle_monitor *idle)
{
    if (!idle)
        return;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (idle->sources[i])
            kinds[i].kind->close(idle->sources[i]);
    source_close_handle(idle->tick);
    source_close_handle(idle->notice);
    free(idle->context.logins.items);
    free(idle->reports.items);
    free(idle);
}

void idle_set_timeout(struct idle_monitor *idle, uint32_t seconds)
{
    if (idle->context.idle_after_ms == idle_ms(seconds))
        return;
    idle->context.idle_after_ms = idle_ms(seconds);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (idle->sources[i])
            kinds[i].kind->idle_time_changed(idle->sources[i]);
}

bool idle_owner_is_present(const struct idle_monitor *idle)
{
    return idle->is_present;
}

const char *idle_source_names(const struct idle_monitor *idle)
{
    return idle->names;
}

/* When the list is full, a user who is present takes the place of another. */
void idle_report(struct idle_monitor *idle, uid_t user, bool is_present)
{
    struct tray_report report = {user, is_present, uv_now(idle->context.loop) + REPORT_LIFE_MS};
    size_t at = 0;
    while (at < idle->reports.count && idle->reports.items[at].user != user)
        at++;
    if (at < idle->reports.count)
        idle->reports.items[at] = report;
    else if (at < LIMIT_DESKTOPS)
        VEC_PUSH(idle->reports, report);
    else if (is_present)
        idle->reports.items[0] = report;
    on_finding(&idle->context);
}
