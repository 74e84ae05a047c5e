#include "node/origin/local_memory.h"

#include <stdlib.h>

#include "base/str.h"
#include "node/host/cgroup.h"
#include "node/host/sysinfo.h"

#define FRESH_MS 100
#define MOST_GROUPS 16

struct headroom {
    struct strings groups;
    uint32_t free_mb;
    uint64_t expires_at;
};

struct headroom *headroom_new(void)
{
    return mem_new(sizeof(struct headroom));
}

void headroom_free(struct headroom *headroom)
{
    strings_free(&headroom->groups);
    free(headroom);
}

void headroom_add_process(struct headroom *headroom, pid_t pid)
{
    char group[LIMIT_PATH];
    if (headroom->groups.count == MOST_GROUPS || !cgroup_of(pid, group) ||
        strings_contain(&headroom->groups, group))
        return;
    strings_add(&headroom->groups, group);
    headroom_expire(headroom);
}

void headroom_forget_processes(struct headroom *headroom)
{
    strings_free(&headroom->groups);
}

uint32_t headroom_mb(struct headroom *headroom, uint64_t now)
{
    if (now < headroom->expires_at)
        return headroom->free_mb;
    headroom->expires_at = now + FRESH_MS;
    headroom->free_mb = probe_free_mb();
    for (size_t i = 0; i < headroom->groups.count; i++) {
        uint32_t free_mb = cgroup_memory(headroom->groups.items[i]).free_mb;
        headroom->free_mb = MIN_OF(headroom->free_mb, free_mb);
    }
    return headroom->free_mb;
}

void headroom_expire(struct headroom *headroom)
{
    headroom->expires_at = 0;
}
