/* Keeps tasks within the memory and time that the PC's owner allows them. */
#pragma once

#include "node/lender/state.h"

/* What one more task may be expected to need. */
uint32_t watchdog_spare_mb(struct lender *lender);
/* Ends tasks that are over a limit, and watches the rest for as long as any runs. */
void watchdog_arm(struct lender *lender);
