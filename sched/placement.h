/* The dispatcher's judgement: which task suits which core. It changes nothing. */
#pragma once

#include "sched/dispatch.h"

/* A lender that was woken is counted on for this long; then others are woken too. */
#define PLACEMENT_PROMISE_MS 200

/* A queued job, or one that `rival` holds. */
struct placement_choice {
    struct job *job;
    struct dispatch_lease *rival;
};

bool placement_is_available(const struct dispatch_lender *lender, uint64_t now);
/* Available, and for a job that somebody waits for. */
bool placement_is_usable(const struct dispatch_lender *lender, uint64_t now);
/* Usable, and not one that failed and is slow to answer the next try. */
bool placement_is_worth_awaiting(const struct dispatch_lender *lender, uint64_t now);
size_t placement_idle_slots(const struct dispatch_lender *lender);
bool placement_has_promised(const struct dispatch_lender *lender, uint64_t now);
/* Whether a task is worth sending ahead to it. */
bool placement_may_hold_ahead(const struct dispatch_lender *lender);
/* Whether one queued job would outlast all the rest. The build ends when that does, so it must not
 * wait behind another, and no core may commit itself to another meanwhile. */
bool placement_awaits_free_core(const struct dispatch *dispatch);
/* Whether waking it could be of any use. */
bool placement_has_work_for(const struct dispatch *dispatch, const struct dispatch_lender *lender);
/* Whether an idle core should take this task over, or race it. */
bool placement_is_contested(const struct dispatch *dispatch, const struct dispatch_lease *lease,
                            uint64_t now);

struct placement_choice placement_for_lender(const struct dispatch *dispatch, uint64_t now,
                                             const struct dispatch_lender *lender, bool ahead);
/* A speculative lease, running or not as asked, in whose place a queued job could be; or NULL. */
struct dispatch_lease *placement_to_preempt(const struct dispatch *dispatch, uint64_t now,
                                            bool is_started);
/* As dispatch_pick_for_local. */
struct job *placement_for_local(const struct dispatch *dispatch, uint64_t now, bool spare_slot,
                                enum reason_code *reason);
