#include "node/daemon/policy_monitor.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "node/config/overrides.h"
#include "node/host/peer_cred.h"
#include "node/host/power.h"
#include "node/host/priority.h"
#include "node/host/sysinfo.h"
#include "node/idle/idle.h"

#define ROUND_MS 2000
#define SETTLE_MS 250
/* These two may have to ask the firmware or a directory server. */
#define POWER_INTERVAL_MS 3500
#define GROUP_INTERVAL_MS 60000

struct steward {
    uv_timer_t timer;
    struct steward_parts parts;
    const struct settings *settings;
    struct presence *presence; /* NULL while it does not matter who is at the PC */
    struct choices choices;
    struct policy_facts facts;
    struct policy_stance stance;
    uint64_t next_power_check, next_group_check;
};

static bool policy_is_fixed(const struct steward *steward)
{
    const struct config *config = steward->parts.config;
    return config_source_of(config, "policy") == &config->sources[CONFIG_ADMIN];
}

static const char *policy_in_settings(const struct steward *steward)
{
    bool is_named = config_source_of(steward->parts.config, "policy");
    return is_named ? policy_name(steward->settings->policy) : "";
}

static bool same_stance(const struct policy_stance *a, const struct policy_stance *b)
{
    return a->not_lending == b->not_lending && a->not_borrowing == b->not_borrowing &&
           a->owner_present == b->owner_present && a->priority == b->priority;
}

/* A key press comes straight here, so nothing on the way to the tasks may wait. */
static void take_stance(void *context)
{
    struct steward *steward = context;
    steward->facts.owner_present = !steward->presence || presence_is_present(steward->presence);
    struct policy_stance stance = policy_decide(&steward->facts);
    bool is_new = !same_stance(&stance, &steward->stance);
    bool is_shut_down = steward->facts.is_off || steward->facts.rules_are_broken;
    steward->stance = stance;
    work_set_stance(steward->parts.work, &(struct work_stance){
                                             .lends = !stance.not_lending,
                                             .borrows = !stance.not_borrowing,
                                             .serves_cache = !is_shut_down,
                                             .owner_present = stance.owner_present,
                                             .priority = stance.priority,
                                         });
    if (is_new)
        room_vitals_changed(steward->parts.room);
}

static void watch_owner_if_needed(struct steward *steward)
{
    bool is_needed = !steward->facts.is_guest && steward->facts.policy != LENDING_DEDICATED;
    if (is_needed && !steward->presence) {
        unsigned sources =
            PRESENCE_MACHINE |
            (steward->parts.service ? PRESENCE_INPUT_HELPER : PRESENCE_SESSION | PRESENCE_DEVICES);
        steward->presence =
            presence_open(steward->timer.loop, sources, steward->settings->idle_after_seconds,
                          take_stance, steward);
    } else if (!is_needed && steward->presence) {
        presence_close(steward->presence);
        steward->presence = NULL;
    }
}

static bool is_outside(const struct hours *hours)
{
    struct tm local;
    time_t now = time(NULL);
    if (!hours->is_limited)
        return false;
    tzset();
    return !localtime_r(&now, &local) || !hours_contain(hours, &local);
}

static void check_slow_facts(struct steward *steward)
{
    uint64_t now = uv_now(steward->timer.loop);
    const char *group = steward->settings->group;
    if (now >= steward->next_power_check && !steward->facts.is_guest) {
        steward->facts.on_battery = power_is_on_battery(POWER_SUPPLIES);
        steward->next_power_check = now + POWER_INTERVAL_MS;
    }
    if (now >= steward->next_group_check) {
        steward->facts.is_outside_group =
            group && !steward->parts.service && !probe_is_in_group(group);
        steward->next_group_check = now + GROUP_INTERVAL_MS;
    }
}

static void review(struct steward *steward)
{
    const struct config *config = steward->parts.config;
    const struct settings *settings = steward->settings;
    struct policy_facts *facts = &steward->facts;
    struct room_status room;
    room_read_status(steward->parts.room, &room);
    bool follows_choice = steward->choices.has_policy && !policy_is_fixed(steward);
    facts->policy = follows_choice ? steward->choices.policy : settings->policy;
    facts->ceiling = settings->max_priority;
    choices_end_expired_pauses(&steward->choices);
    facts->pause_is_unreadable = steward->choices.is_unreadable;
    facts->is_paused = steward->choices.pause_count || facts->pause_is_unreadable;
    facts->is_guest = room.is_guest || config->role == CONFIG_FOR_GUEST;
    facts->is_off = settings->is_off;
    facts->is_outside_hours = is_outside(&settings->hours);
    facts->rules_are_broken = config->sources[CONFIG_ADMIN].error[0];
    check_slow_facts(steward);
    watch_owner_if_needed(steward);
    take_stance(steward);
}

static int store_choices(struct steward *steward, struct err *err)
{
    if (choices_save(&steward->choices, steward->parts.local_dir, err))
        return err_wrap(err, "done, but the node will forget it when it restarts");
    return 0;
}

/* The later decision holds: a flag or a file that names another policy ends the tray's choice. */
static void drop_outdated_choice(struct steward *steward)
{
    const char *named = policy_in_settings(steward);
    if (!steward->choices.has_policy || policy_is_fixed(steward) || !named[0] ||
        !strcmp(named, steward->choices.replaced))
        return;
    steward->choices.has_policy = false;
    store_choices(steward, NULL);
}

static void follow_settings(struct steward *steward)
{
    const struct settings *settings = steward->settings;
    const struct config *config = steward->parts.config;
    if (config_error(config)[0])
        log_info("%s; keeping the last good settings", config_error(config));
    if (config->note[0])
        log_info("%s", config->note);
    drop_outdated_choice(steward);
    work_set_limits(steward->parts.work, &(struct work_limits){
                                             .memory_reserve_mb = settings->memory_reserve_mb,
                                             .store_mb = settings->store_mb,
                                             .cache_mb = settings->cache_mb,
                                             .verify_percent = settings->verify_percent,
                                             .task_seconds = settings->task_seconds,
                                         });
    if (steward->presence)
        presence_set_idle_after(steward->presence, settings->idle_after_seconds);
    if (steward->parts.service)
        service_set_rules(steward->parts.service, settings->group,
                          settings->is_off || config->sources[CONFIG_ADMIN].error[0]);
    steward->next_group_check = 0;
}

static void on_round(uv_timer_t *timer)
{
    struct steward *steward = timer->data;
    enum config_change change = config_refresh(steward->parts.config);
    if (change == CONFIG_UNSETTLED)
        uv_timer_start(timer, on_round, SETTLE_MS, ROUND_MS);
    if (change == CONFIG_CHANGED) {
        log_info("a settings file has changed");
        follow_settings(steward);
    }
    review(steward);
}

struct steward *steward_open(uv_loop_t *loop, const struct steward_parts *parts)
{
    struct steward *steward = mem_new(sizeof *steward);
    struct err err;
    steward->parts = *parts;
    steward->settings = &parts->config->now;
    uv_timer_init(loop, &steward->timer);
    steward->timer.data = steward;
    uv_timer_start(&steward->timer, on_round, ROUND_MS, ROUND_MS);
    if (parts->service)
        rank_keep_node_responsive();
    if (choices_load(&steward->choices, parts->local_dir, &err))
        log_info("paused until `mesh resume`, since the stored pause cannot be read: %s", err.text);
    follow_settings(steward);
    review(steward);
    return steward;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void steward_close(struct steward *steward)
{
    if (steward->presence)
        presence_close(steward->presence);
    uv_close((uv_handle_t *)&steward->timer, on_closed);
}

static void log_deed(uid_t user, const char *deed, const char *object)
{
    char name[LIMIT_NAME];
    account_name(user, name);
    log_info("%s %s %s", name, deed, object);
}

int steward_pause(struct steward *steward, uid_t user, uint32_t seconds, struct err *err)
{
    if (!choices_pause(&steward->choices, user, MIN_OF(seconds, CHOICES_LONGEST_PAUSE)))
        return err_set(err, "%d other users have paused this PC already", LIMIT_PAUSES);
    log_deed(user, "pauses", "lending");
    review(steward);
    return store_choices(steward, err);
}

int steward_resume(struct steward *steward, uid_t user, struct err *err)
{
    struct choices *choices = &steward->choices;
    if (choices->is_unreadable && !account_is_administrator(user))
        return err_set(err, "the stored pause cannot be read and may be the administrator's; "
                            "only root can end it");
    choices->is_unreadable = false;
    choices_end_expired_pauses(choices);
    for (size_t i = choices->pause_count; i-- > 0;)
        if (!account_check_override(user, choices->pauses[i].user, "has paused this PC", err))
            choices_end_pause(choices, i);
    bool is_refused = choices->pause_count;
    if (!is_refused && steward->facts.is_paused)
        log_deed(user, "resumes", "lending");
    review(steward);
    return store_choices(steward, err) || is_refused ? -1 : 0;
}

static int check_policy_choice(const struct steward *steward, uid_t user,
                               enum lending_policy policy, struct err *err)
{
    const struct choices *choices = &steward->choices;
    if (policy_is_fixed(steward))
        return err_set(err, "the administrator has fixed the policy as %s, in %s",
                       policy_name(steward->settings->policy),
                       steward->parts.config->sources[CONFIG_ADMIN].path);
    /* It would leave whoever sits here next with real-time tasks that never yield. */
    if (policy == LENDING_DEDICATED && !account_is_administrator(user))
        return err_set(err, "only the administrator may make this PC dedicated");
    /* Anybody may make the PC lend less. */
    if (choices->has_policy && choices->policy == LENDING_AWAY_ONLY)
        return account_check_override(user, choices->chooser, "has chosen away-only", err);
    return 0;
}

int steward_choose_policy(struct steward *steward, uid_t user, enum lending_policy policy,
                          struct err *err)
{
    struct choices *choices = &steward->choices;
    if (check_policy_choice(steward, user, policy, err))
        return -1;
    choices->chooser = user;
    choices->has_policy = policy != steward->settings->policy;
    choices->policy = policy;
    text_copy(choices->replaced, sizeof choices->replaced, policy_in_settings(steward));
    log_deed(user, "sets the policy to", policy_name(policy));
    review(steward);
    return store_choices(steward, err);
}

void steward_note_activity(struct steward *steward, uid_t user, bool is_present)
{
    if (!steward->presence)
        return;
    presence_report(steward->presence, user, is_present);
    take_stance(steward);
}

const struct policy_stance *steward_stance(const struct steward *steward)
{
    return &steward->stance;
}

static void describe_settings(const struct steward *steward, char out[LIMIT_REASON])
{
    const char *note = steward->parts.config->note;
    if (steward->facts.policy == steward->settings->policy)
        text_copy(out, LIMIT_REASON, note);
    else
        text_format(out, LIMIT_REASON, "the policy is %s, as chosen in the tray%s%s",
                    policy_name(steward->facts.policy), note[0] ? "; " : "", note);
}

void steward_fill_report(const struct steward *steward, struct report *report)
{
    const char *not_borrowing = steward->stance.not_borrowing;
    report->is_paused = steward->facts.is_paused;
    report->pause_seconds = choices_pause_seconds(&steward->choices);
    report->is_system = steward->parts.service;
    report->is_guest = steward->facts.is_guest;
    report->policy_is_fixed = policy_is_fixed(steward);
    report->memory_reserve_mb = steward->settings->memory_reserve_mb;
    report->idle_after_seconds = steward->settings->idle_after_seconds;
    text_copy(report->policy, sizeof report->policy, policy_name(steward->facts.policy));
    text_copy(report->activity_sources, sizeof report->activity_sources,
              steward->presence ? presence_source_names(steward->presence) : "");
    text_copy(report->not_borrowing, LIMIT_REASON, not_borrowing ? not_borrowing : "");
    text_copy(report->config_error, LIMIT_REASON, config_error(steward->parts.config));
    describe_settings(steward, report->config_note);
}
