/* What the owner of a PC allows. */
#pragma once

#include "base/node_status.h"

/* What the owner's policy allows now. A new work neither lends nor borrows until it is told. */
struct lend_policy {
    bool lends; /* when it turns false, running tasks are stopped and handed back */
    bool borrows;
    bool serves_cache; /* all but the administrator's switch leave this on */
    bool owner_present;
    enum priority priority; /* tasks get this, or the best below it that the node is permitted */
};

struct lend_limits {
    uint32_t memory_reserve_mb; /* 0: a share of the PC's memory */
    uint32_t store_mb, cache_mb, task_seconds;
    uint32_t verify_percent;
};
