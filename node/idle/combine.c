#include "node/idle/combine.h"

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
