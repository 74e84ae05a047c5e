/* A few of each peer's results are made again after the build, and compared. A check is a
 * speculative request that only this PC's sandboxes may take, and whose result is never applied. */
#pragma once

#include "node/origin/state.h"

/* For a peer's result that has been delivered. If it is drawn, the request loses its task and plan,
 * and is only to be ended. */
void spot_check_offer(struct request *request, const struct candidate_result *candidate);
/* Stops the check that runs, if any. None starts until the origin has been idle for a while. */
void spot_check_give_way(struct origin *origin);
/* Starts, stops and drops checks. False if there is none that this PC could run. */
bool spot_check_tick(struct origin *origin);
/* Whether a check has a lease. */
bool spot_check_is_running(const struct origin *origin);
/* The only lender that a check's job may have; NULL if this PC has none now. */
struct lender_conn *spot_check_conn(const struct origin *origin);

/* What became of its request. Each may end that. */
void spot_check_conclude(struct spot_check *check, const struct candidate_result *candidate);
void spot_check_abandon(struct spot_check *check, const char *why);
void spot_check_drop_all(struct origin *origin);
