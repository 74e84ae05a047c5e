#include "node/host/memory_limit.h"

#include <unistd.h>

#include "base/mem.h"
#include "node/host/usage.h"

static uint32_t memory_limit_mb;

void sysinfo_set_memory_limit(uint32_t mb)
{
    memory_limit_mb = mb;
}

uint32_t memory_limit_left_mb(void)
{
    if (!memory_limit_mb)
        return UINT32_MAX;
    /* Shared pages count once for each process, as a scheduler that polls counts them too. */
    uint32_t used_mb = usage_of_tree(getpid()).resident_mb;
    return memory_limit_mb - MIN_OF(used_mb, memory_limit_mb);
}
