/* What the person at the PC has chosen while the node ran: a pause, a policy. It outlasts the node.
 */
#pragma once

#include "base/err.h"
#include "sched/policy.h"

#define CHOICES_LONGEST_PAUSE (365 * 24 * 3600)

struct choices {
    bool is_paused;
    int64_t pause_ends_ms; /* on CLOCK_BOOTTIME, which counts suspend; 0: when resumed */
    bool has_policy;
    enum lending_policy policy;
    char replaced[16]; /* the policy that the settings named at the time; "" if they named none */
};

/* Nothing is chosen if there is no file, or if it fails. */
int choices_load(struct choices *choices, const char *folder, struct err *err);
int choices_save(const struct choices *choices, const char *folder, struct err *err);

/* 0 seconds: until resumed. */
void choices_pause(struct choices *choices, uint32_t seconds);
/* What is left of a timed pause, rounded up; else 0. */
uint32_t choices_pause_seconds(const struct choices *choices);
bool choices_is_paused(const struct choices *choices);
