/* Looks after the owner's interests: follows who is at the PC, the battery, pauses and the settings
 * files, and tells the work what the policy allows. */
#pragma once

#include "node/config/config.h"
#include "node/control/status.h"
#include "node/daemon/work.h"
#include "node/service/service.h"

struct steward;

/* All of these outlive the steward. */
struct steward_parts {
    struct config *config;
    const char *local_dir;
    struct room *room;
    struct work *work;
    struct service *service; /* NULL but in the system node */
};

/* The work has its stance and its limits when this returns. */
struct steward *steward_open(uv_loop_t *loop, const struct steward_parts *parts);
/* The memory is freed as the loop runs on. */
void steward_close(struct steward *steward);

/* Each has taken effect when it returns, even if it fails to be stored. */
int steward_pause(struct steward *steward, uid_t user, uint32_t seconds, struct err *err);
/* Ends the pauses that the user may end, and fails if another is left. */
int steward_resume(struct steward *steward, uid_t user, struct err *err);
int steward_choose_policy(struct steward *steward, uid_t user, enum lending_policy policy,
                          struct err *err);
void steward_note_activity(struct steward *steward, uid_t user, bool is_present);

const struct policy_stance *steward_stance(const struct steward *steward);
/* Fills in the policy, the pause, the owner's sources, the settings' state and not_borrowing. */
void steward_fill_report(const struct steward *steward, struct report *report);
