/* The dispatcher's judgement: which task suits which core. It changes nothing. */
#pragma once

#include "sched/dispatch.h"

/* A lender that was woken is counted on for this long; then others are woken too. */
#define CHOICE_PROMISE_MS 200

/* A queued job, or one that `rival` holds. */
struct choice {
    struct job *job;
    struct lease *rival;
};

bool choice_is_available(const struct lender *lender, uint64_t now);
/* Available, and for a job that somebody waits for. */
bool choice_is_usable(const struct lender *lender, uint64_t now);
/* Usable, and not one that failed and is slow to answer the next try. */
bool choice_is_worth_awaiting(const struct lender *lender, uint64_t now);
size_t choice_idle_slots(const struct lender *lender);
bool choice_has_promised(const struct lender *lender, uint64_t now);
/* Whether a task is worth sending ahead to it. */
bool choice_may_hold_ahead(const struct lender *lender);
/* Whether one queued job would outlast all the rest. The build ends when that does, so it must not
 * wait behind another, and no core may commit itself to another meanwhile. */
bool choice_awaits_free_core(const struct dispatch *dispatch);
/* Whether waking it could be of any use. */
bool choice_has_work_for(const struct dispatch *dispatch, const struct lender *lender);
/* Whether an idle core should take this task over, or race it. */
bool choice_is_contested(const struct dispatch *dispatch, const struct lease *lease, uint64_t now);

struct choice choice_for_lender(const struct dispatch *dispatch, uint64_t now,
                                const struct lender *lender, bool ahead);
/* A speculative lease, running or not as asked, in whose place a queued job could be; or NULL. */
struct lease *choice_to_preempt(const struct dispatch *dispatch, uint64_t now, bool is_started);
/* As dispatch_pick_for_home. */
struct job *choice_for_home(const struct dispatch *dispatch, uint64_t now, bool spare_slot,
                            enum reason_code *reason);
