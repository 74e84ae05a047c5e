#include "sched/policy.h"

#include "base/mem.h"

static const char *why_shut_down(const struct policy_facts *facts)
{
    if (facts->is_off)
        return "the administrator has switched mesh off";
    return facts->rules_are_broken ? "the administrator's settings have an error" : NULL;
}

/* Of several reasons, the one that the owner can do least about. */
static const char *why_not_lend(const struct policy_facts *facts)
{
    if (why_shut_down(facts))
        return why_shut_down(facts);
    if (facts->is_guest)
        return "a guest only borrows";
    if (facts->is_outside_hours)
        return "it is outside the administrator's lending hours";
    if (facts->pause_is_unreadable)
        return "paused, because the stored pause is unreadable or from a newer release";
    if (facts->is_paused)
        return "paused";
    if (facts->on_battery)
        return "this PC is on battery";
    if (facts->policy == LENDING_AWAY_ONLY && facts->owner_present)
        return "the owner is present, and the policy is away-only";
    return NULL;
}

static const char *why_not_borrow(const struct policy_facts *facts)
{
    if (why_shut_down(facts))
        return why_shut_down(facts);
    return facts->is_outside_group ? "this user is not in the group that may borrow" : NULL;
}

struct policy_stance policy_decide(const struct policy_facts *facts)
{
    bool is_present = facts->owner_present && facts->policy != LENDING_DEDICATED;
    return (struct policy_stance){
        .not_lending = why_not_lend(facts),
        .not_borrowing = why_not_borrow(facts),
        .owner_present = is_present,
        .priority = is_present ? PRIORITY_IDLE : MIN_OF(facts->ceiling, PRIORITY_REALTIME),
    };
}

const char *policy_name(enum lending_policy policy)
{
    static const char *const names[] = {
        [LENDING_SHARED] = "shared",
        [LENDING_AWAY_ONLY] = "away-only",
        [LENDING_DEDICATED] = "dedicated",
    };
    return names[policy];
}
