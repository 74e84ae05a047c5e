#include "node/origin/local_memory.h"

#include <stdlib.h>

#include "base/str.h"
#include "node/host/cgroup.h"
#include "node/host/sysinfo.h"

#define FRESH_MS 100
#define MOST_GROUPS 16

struct local_memory {
    struct strings groups;
    uint32_t free_mb;
    uint64_t expires_at;
};

struct local_memory *local_memory_open(void)
{
    return mem_new(sizeof(struct local_memory));
}

void local_memory_close(struct local_memory *memory)
{
    strings_free(&memory->groups);
    free(memory);
}

void local_memory_add_process(struct local_memory *memory, pid_t pid)
{
    char group[LIMIT_PATH];
    if (memory->groups.count == MOST_GROUPS || !cgroup_of(pid, group) ||
        strings_contain(&memory->groups, group))
        return;
    strings_add(&memory->groups, group);
    local_memory_expire(memory);
}

void local_memory_forget_processes(struct local_memory *memory)
{
    strings_free(&memory->groups);
}

uint32_t local_memory_free_mb(struct local_memory *memory, uint64_t now)
{
    if (now < memory->expires_at)
        return memory->free_mb;
    memory->expires_at = now + FRESH_MS;
    memory->free_mb = sysinfo_free_mb();
    for (size_t i = 0; i < memory->groups.count; i++) {
        uint32_t free_mb = cgroup_memory(memory->groups.items[i]).free_mb;
        memory->free_mb = MIN_OF(memory->free_mb, free_mb);
    }
    return memory->free_mb;
}

void local_memory_expire(struct local_memory *memory)
{
    memory->expires_at = 0;
}
