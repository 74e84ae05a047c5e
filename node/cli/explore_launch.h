/* Sends out the launchers of one `mesh explore`, and reports how each fares. */
#pragma once

#include "node/explore/launcher.h"

/* Fills in the commands of the scheduler that launch->engine names; they borrow from
 * `templates`, whose items are "NAME.VERB=COMMAND". */
int launch_choose_scheduler(struct launch_options *launch, const struct strings *templates,
                            struct err *err);
/* One remote node on each of the hosts or, with none, `jobs` of them, which may stay pending once
 * `wait_seconds` have passed. Returns how many failed, or -1 if none could be tried. */
int launch_all(struct launch_options *launch, const struct strings *hosts, uint32_t jobs,
               uint32_t wait_seconds, struct err *err);
