/* The state that the origin's parts share. */
#pragma once

#include <sys/queue.h>

#include "base/reason.h"
#include "node/remote_cache/remote_cache.h"
#include "node/stats/task_timer.h"
#include "node/origin/origin.h"
#include "node/origin/upload.h"
#include "sched/dispatch.h"
#include "sched/progress.h"
#include "toolchain/cache/entry_crypt.h"
#include "toolchain/compiler/estimate.h"
#include "toolchain/inputs/prefetch.h"
#include "toolchain/inputs/observations.h"

/* See recall.h. */
struct recall {
    struct terms terms; /* its mode is CACHE_OFF if the cache plays no part */
    struct recipe exact, sought;
    bool has_loose_key;
    struct search *search, *loose_search; /* after a miss, the first is this PC's claim */
    uint64_t sketched_lease;              /* it waits for the loose search */
    bool is_published, is_counted;
    struct progress progress; /* since it missed; see stall.h */

    /* Of the manifest that was checked last. */
    struct reading reading;
    struct seen seen;
    uint32_t catalog_serial;
    struct seen sketched; /* what the loose key was made from, if the request is speculative */
};

/* See abroad.h. */
struct provenance {
    unsigned kind; /* the job's */
    uint64_t note; /* the lease's; 0 unless another compiler stood in */
};

/* See testimony.h. */
struct testimony {
    struct buf parts;
    bool has_sketch;
    struct trace preprocessing;
};

/* See sample.h. */
struct sample {
    bool is_drawn, has_lender;
    struct node_id signer;
    struct member lender;
    struct buf outcome; /* the peer's, until the wrapper has it */
    struct seen inputs;
    uint32_t catalog_serial;
};

/* See spot_check.h. */
struct spot_checks {
    VEC(struct spot_check *) drawn;
    struct spot_check *running; /* one of those, or NULL */
    size_t bytes;
    uint64_t resumes_at;
};

/* See errand.h. */
struct errand {
    bool is_recipe;
    bool is_pinned;   /* it runs on `peer` or not at all, and changes nothing */
    bool is_stopping; /* it has been sent a signal to end, and must not start again */
    struct node_id peer;
};

/* request.c has the table of the moves between these. */
enum request_state {
    REQUEST_NEW,
    REQUEST_LOOKING_UP,    /* in the cache */
    REQUEST_DISPATCHED,    /* its job is in the dispatcher's queue, or with lenders */
    REQUEST_AWAITING_CORE, /* in the home queue */
    REQUEST_HELD,          /* it is speculative, and waits for the build to ask, or for a core */
    REQUEST_REFUSED,       /* the only peer that may run it will not; errand_review says so */

    /* In these the wrapper has a core at home. */
    REQUEST_PREPROCESSING,
    REQUEST_LOOKING_UP_LOOSELY,
    REQUEST_TRACING,   /* it runs the command, and will tell what that did */
    REQUEST_COMPARING, /* it runs the command, and will tell whether a peer's result agrees */

    REQUEST_STATE_COUNT,
};

/* A wrapper that waits for its answer, or that watches its command at home. A speculative request
 * has no wrapper yet: it is in none of the origin's lists, and never goes home. */
struct request {
    TAILQ_ENTRY(request) in_origin, in_home_queue;
    struct origin *origin;
    enum request_state state;
    struct prediction *prediction; /* one of these two is set if it is speculative */
    struct spot_check *spot_check;
    bool was_speculative;
    uint64_t unforeseen_in; /* the id of the look-ahead that did not predict it, or 0 */
    struct channel *wrapper;
    struct stint *stint;
    pid_t pid;
    bool has_own_mounts;
    struct task task; /* once it is planned, its variables are borrowed from the plan */
    struct plan plan;
    enum cache_mode cache_mode;
    bool is_reproducible;
    struct job *job;         /* in REQUEST_DISPATCHED, else NULL */
    uint64_t answered_lease; /* whose result it is given */
    struct reason reason;    /* why it is bound for home; or how a peer failed it, until then */
    struct errand errand;
    struct recall recall;
    struct testimony testimony;
    struct sample sample;
    struct log_entry *entry; /* NULL if it is not recorded */
};

/* A big public file that a lender has, or is getting, and can pass on. */
struct copy {
    struct hash hash;
    unsigned followers;
    bool is_uploaded; /* else the lender was referred */
};

/* A peer that may lend, and the connection to it while there is one. */
struct loan {
    struct origin *origin;
    struct member member;
    struct lender *lender;
    unsigned architecture;

    struct channel *channel;
    bool is_open; /* the peer has proved who it is */
    struct feed *feed;
    struct foresight foresight;
    struct upload upload;
    VEC(struct copy) copies;
    struct buf parts; /* of the result that is arriving */
    uint64_t expecting_since, beaten_at;
    bool was_told_speculative; /* that is all the work there is, as far as the lender knows */
    bool owes_answer;          /* it was woken and has not been heard from */
};

struct origin {
    uv_loop_t *loop;
    uv_timer_t timer;
    struct origin_options options;
    bool may_borrow;
    char arch[16], user[LIMIT_NAME];
    uint64_t processor;
    struct planner *planner;
    struct abroad *abroad;
    struct logbook *logbook;
    struct estimates estimates;
    struct stints stints;
    struct dispatch dispatch;
    struct table loans;    /* by node id */
    struct loan *own_loan; /* of this PC's cores, for speculative requests; not in `loans` */
    LIST_HEAD(, lookahead) lookaheads;
    uint64_t lookahead_ids;
    uint32_t verify_percent; /* as in the settings */
    struct spot_checks spot_checks;
    struct supplied *supplied;
    bool
        has_service; /* this node is a guest of the system service, which has this PC's sandboxes */
    struct node_id service;
    VEC(struct member) shunned; /* see shun.h */

    TAILQ_HEAD(, request) requests, home_queue;
    TAILQ_HEAD(, occupant) occupants;
    struct headroom *headroom;
    uint32_t at_home, reported_at_home, home_queued;
    uint32_t errands_to_review; /* the pinned and the stopping */
    uint32_t pid_serial;
    uint64_t home_moved_at, ticked_at, reassures_at, home_reviewed_at;

    /* These two exist from their first use until the node has been idle for a while. */
    struct catalog *catalog;
    struct habits *habits;
    uint32_t catalog_serial;
    uint64_t commands; /* since they were last dropped for idleness */

    struct block_cache blocks; /* emptied when the last connection ends */
    size_t connections;
};

static inline bool request_is_at_home(const struct request *request)
{
    return request->state >= REQUEST_PREPROCESSING;
}

struct catalog *origin_catalog(struct origin *origin);
/* Fills free cores and wakes lenders. Ends every event that changed anything. */
void origin_advance(struct origin *origin);
