/* Keeps tasks within the memory and time that the PC's owner allows them. */
#pragma once

#include "node/lender/state.h"

/* What one more task may be expected to need. */
uint32_t guard_room_mb(struct lending *lending);
/* Ends tasks that are over a limit, and watches the rest for as long as any runs. */
void guard_watch(struct lending *lending);
