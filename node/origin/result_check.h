/* Checks a result, and decides what it is worth. Nothing here changes a request, a lease, the cache
 * or the log: remote_result.c carries the decisions out. */
#pragma once

#include "node/origin/state.h"
#include "node/proto/peer.h"

enum result_verdict {
    VERDICT_ACCEPT,
    VERDICT_LOCAL,  /* the command did what only a local run may */
    VERDICT_ERRORS, /* the command failed, which only a local run can confirm */
    VERDICT_STALE,  /* a file has changed since the lender saw it */
    VERDICT_FAULT,  /* the lender is to blame */
};

/* Zero it to start, and free both members. */
struct result_check {
    struct observations observed;
    struct buf trimmed; /* the result to apply, if that is not the lender's whole one */
    bool is_outdated;   /* it is accepted although an input has changed since, and is not cached */
    struct err why;     /* unless it is accepted */
};

enum result_verdict result_check_remote(struct result_check *check, const struct request *request,
                                        const struct peer_result *reply,
                                        const struct public_key *signer,
                                        struct arch_match_tag arch_tag);
/* The same for a generic task's observations so far. */
enum result_verdict result_check_checkpoint(struct result_check *check,
                                            const struct request *request,
                                            struct span observations);

enum result_action {
    ACTION_ACCEPT,
    ACTION_RETRY,        /* on any lender, once that has been corrected */
    ACTION_OTHER_LENDER, /* while this one is backed off */
    ACTION_RUN_LOCALLY,
    ACTION_FAIL_PREDICTION, /* it waits for a change, or starts again */
};

/* `may_rerun` is what the dispatcher says of ending the lease with result_lease_ending. */
enum result_action result_decide(enum result_verdict verdict, bool is_predicted, bool may_rerun);
enum lease_ending result_lease_ending(enum result_verdict verdict);
enum reason_code result_reason(enum result_verdict verdict, bool read_clock);

/* These serve cached and speculative results too. */

/* Whether all that a result observed is still true, for this request's wrapper. */
bool result_check_is_fresh(const struct request *request, const struct observations *observed,
                           struct err *why);
/* Fails unless `observed`, which has just been found to hold, covers the program and the sources: a
 * result would otherwise outlive any change to them. A cross compile has not read the program. */
int result_check_named_files(const struct request *request, const struct observations *observed,
                             bool is_cross, struct err *err);
/* How to write an output, for a result that never looked at it. Compilers differ in whether they
 * write into an old one or replace it. That shows only if it has other names, or is not what a new
 * file would be: then this is false, and the compiler must do it. */
bool result_check_output(const struct request *request, const char *path, enum change_kind *kind);
