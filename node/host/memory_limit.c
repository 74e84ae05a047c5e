#include "node/host/memory_limit.h"

#include <unistd.h>

#include "base/mem.h"
#include "node/host/usage.h"

static uint32_t budget_mb;

void budget_set(uint32_t mb)
{
    budget_mb = mb;
}

uint32_t budget_left_mb(void)
{
    if (!budget_mb)
        return UINT32_MAX;
    /* Shared pages count once for each process, as a scheduler that polls counts them too. */
    uint32_t used_mb = usage_of_tree(getpid()).resident_mb;
    return budget_mb - MIN_OF(used_mb, budget_mb);
}
