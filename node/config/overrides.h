/* Pauses and a policy that the PC's users have chosen. They are saved, and outlast the node. */
#pragma once

#include <sys/types.h>

#include "base/err.h"
#include "base/limits.h"
#include "sched/policy.h"

#define OVERRIDES_LONGEST_PAUSE (365 * 24 * 3600)

struct pause {
    uid_t user;
    int64_t ends_ms; /* on CLOCK_BOOTTIME, which counts suspend; 0: when resumed */
};

struct overrides {
    struct pause pauses[LIMIT_PAUSES]; /* one for each user, so that none can shorten another's */
    size_t pause_count;
    /* The file may hold anybody's pause, so it counts as one with no end, and is not replaced. */
    bool is_unreadable;
    bool has_policy;
    enum lending_policy policy;
    uid_t chooser;
    char replaced[16]; /* the policy that the settings named at the time; "" if they named none */
};

/* Nothing is chosen if there is no file. A failure leaves only `is_unreadable` set. */
int overrides_load(struct overrides *overrides, const char *dir, struct err *err);
int overrides_save(const struct overrides *overrides, const char *dir, struct err *err);

/* Replaces the user's earlier pause. 0 seconds: until resumed. False if there are too many. */
bool overrides_pause(struct overrides *overrides, uid_t user, uint32_t seconds);
void overrides_end_pause(struct overrides *overrides, size_t index);
void overrides_end_expired_pauses(struct overrides *overrides);
/* Until the last pause ends, rounded up; 0 if one has no end, or there is none. */
uint32_t overrides_pause_seconds(const struct overrides *overrides);
