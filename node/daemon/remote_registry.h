/* The origin's list of outposts. They are members for its own work only: gossip never hears of
 * them, and each has a key of its own in place of the mesh's. */
#pragma once

#include "node/control/status.h"
#include "node/control/server.h"
#include "node/daemon/work.h"

struct explorer;

/* `work` and `interface`, which may be NULL, outlive the explorer. */
struct explorer *explorer_open(uv_loop_t *loop, struct work *work, const char *interface);
/* Lets every outpost go. The memory is freed as the loop runs on. */
void explorer_close(struct explorer *explorer);

/* Takes CONTROL_EXPLORE, CONTROL_EXPLORED and CONTROL_RELEASE. */
void explorer_answer(struct explorer *explorer, const struct control_request *request);
/* Adds the outposts to the report's peers. */
void explorer_fill_report(const struct explorer *explorer, struct report *report);
