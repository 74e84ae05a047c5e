/* The origin's side of work stealing: the queue, the leases, and whom to wake. No I/O and no
 * clock: the caller gives the time, and carries out what the callbacks ask. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/mem.h"
#include "base/reason.h"

/* After this many stale or failed runs a job runs locally. */
#define DISPATCH_MOST_RERUNS 2
#define DISPATCH_TICK_MS 250
#define DISPATCH_KINDS 64

struct dispatch_lease {
    uint64_t id;
    struct job *job;
    struct dispatch_lender *lender;
    bool is_started; /* else it waits behind the lender's running task */
    uint64_t since;
    uint64_t measured_at;
    uint32_t cpu_ms;
    uint64_t note; /* the caller's own */
};

struct job {
    void *owner;
    uint32_t expected_ms;
    uint32_t most_ms; /* it is not late before this, which the caller may raise above expected_ms */
    uint32_t expected_mb;
    uint32_t most_mb; /* a free local core leaves it alone unless local_spare_mb covers this */
    bool needs_same_cpu;
    bool is_speculative; /* nobody waits for it yet, and it never runs locally */
    bool is_urgent;      /* speculative, yet so long that it goes first and does not give way */
    bool is_open_ended;  /* it may rightly take far longer than expected */
    bool prefers_peer;   /* a free local core leaves it alone */
    /* Or NULL. Remove the job if that lender is removed. */
    const struct dispatch_lender *only_lender;
    unsigned reruns;
    unsigned kind;                    /* below DISPATCH_KINDS; the caller gives it a meaning */
    struct dispatch_lease *leases[2]; /* none while it is queued; two in a race */
};

struct job_queue {
    struct job **items; /* as in a VEC */
    size_t count, capacity;
};

enum dispatch_lender_state {
    LENDER_ASLEEP, /* it asks for nothing until it is woken */
    LENDER_DOZING, /* it was refused a task ahead, and asks again when a core is idle */
    LENDER_AWAKE,
};

struct dispatch_lender {
    void *owner;
    uint32_t slots;
    uint64_t barred_kinds; /* a bit for each kind of job that it cannot take */
    bool is_own;           /* this PC's sandboxes, which take only speculative jobs */
    bool cpu_differs;
    bool is_in_use;    /* somebody sits at it, so its tasks get only what they leave */
    uint32_t spare_mb; /* the most that a task may need there; 0 if it has not said */

    enum dispatch_lender_state state;
    VEC(struct dispatch_lease *) leases;
    uint64_t woken_at;
    uint64_t refused_in;    /* the round in which there was nothing for it */
    double wall_ms, cpu_ms; /* of its recent tasks; their ratio is its slowness */
    bool is_connected;      /* it has asked for a task since it was last disconnected */
    bool is_warm;           /* it has the compiler and the usual headers */
    bool is_slow;           /* far slower than the usual lender */
    unsigned failures;
    uint64_t backoff_until;
};

/* They must not call back into the dispatcher. */
struct dispatch_callbacks {
    void (*wake)(void *lender_owner);
    void (*cancel)(void *lender_owner, uint64_t lease_id);
};

struct dispatch {
    struct dispatch_callbacks callbacks;
    struct job_queue queue;       /* shortest first */
    struct job_queue speculative; /* those jobs' queue, most urgent first */
    uint64_t preempts_at;         /* when running ones give way, if the queue has not emptied */
    size_t queued_for_same_cpu;
    uint32_t largest_mb;     /* no queued job needs more */
    uint32_t local_spare_mb; /* the caller keeps it up to date */
    VEC(struct dispatch_lender *) lenders;
    double slowness; /* of the usual lender */
    size_t lease_count;
    uint64_t lease_ids;
    uint64_t round;            /* moves on whenever a refusal might not be repeated */
    uint64_t lent_at;          /* when lenders last took or held anything, or the queue was empty */
    bool is_ignored;           /* that was too long ago, and none has been free for us since */
    uint64_t ignored_at;       /* when a job last waited in that state */
    uint64_t overloaded_until; /* see dispatch_note_delay */
};

void dispatch_start(struct dispatch *dispatch, const struct dispatch_callbacks *callbacks);
/* Remove the jobs and lenders first. */
void dispatch_finish(struct dispatch *dispatch);

struct job *dispatch_add_job(struct dispatch *dispatch, uint64_t now, void *owner,
                             uint32_t expected_ms, bool needs_same_cpu);
/* It comes after the speculative jobs that were added before it, and after all others. */
struct job *dispatch_add_speculative_job(struct dispatch *dispatch, void *owner,
                                         uint32_t expected_ms, bool needs_same_cpu);
/* For a speculative job that has no lease yet. */
void dispatch_make_urgent(struct dispatch *dispatch, struct job *job);
/* Somebody now waits for this speculative job, which has a lease. */
void dispatch_promote(struct job *job);
void dispatch_expect_memory(struct dispatch *dispatch, struct job *job, uint32_t mb);
/* Cancels its leases and frees it. */
void dispatch_remove_job(struct dispatch *dispatch, struct job *job);

struct dispatch_lender *dispatch_add_lender(struct dispatch *dispatch, void *owner);
void dispatch_remove_lender(struct dispatch *dispatch, struct dispatch_lender *lender);
/* The connection has ended, and its leases with it. A failure keeps the lender out for a while. */
void dispatch_disconnect(struct dispatch *dispatch, uint64_t now, struct dispatch_lender *lender,
                         bool has_failed);

/* A lender asks for a task for an idle core, or for one to hold `ahead`. NULL refuses. */
struct dispatch_lease *dispatch_steal(struct dispatch *dispatch, uint64_t now,
                                      struct dispatch_lender *lender, bool ahead);
struct dispatch_lease *dispatch_find_lease(const struct dispatch_lender *lender, uint64_t id);
void dispatch_lease_started(struct dispatch_lease *lease, uint64_t now);

/* The task has had this much processor time so far. Call it before a lease finishes, too. */
void dispatch_lease_progress(struct dispatch_lease *lease, uint64_t now, uint32_t cpu_ms);

enum lease_ending {
    LEASE_FINISHED, /* the caller removes the job next */
    LEASE_RETURNED, /* rejected, or stopped and handed back */
    LEASE_STALE,
    LEASE_FAILED, /* through the lender's fault */
};

/* Frees the lease. False if the job has been rerun enough: remove it, and run it locally. */
bool dispatch_end_lease(struct dispatch *dispatch, uint64_t now, struct dispatch_lease *lease,
                        enum lease_ending ending);

/* A job for a free local core, which the caller removes; else NULL. Without a `spare_slot`, only
 * one that no lender will take. */
struct job *dispatch_pick_for_local(struct dispatch *dispatch, uint64_t now, bool spare_slot,
                                    enum reason_code *reason);
/* The origin got round to a timer this late. Much delay means that the build's own steps have all
 * its cores, and that lenders are kept waiting. */
void dispatch_note_delay(struct dispatch *dispatch, uint64_t now, uint64_t delay_ms);
/* How many local cores should be left free to keep the lenders fed. */
uint32_t dispatch_own_cores_needed(const struct dispatch *dispatch, uint64_t now);
/* The cores of other PCs that may lend. */
uint32_t dispatch_lent_cores(const struct dispatch *dispatch);
/* Wakes as many lenders as there is work for, and takes back speculative jobs that are in the way
 * of others. Call it after each change. */
void dispatch_wake(struct dispatch *dispatch, uint64_t now);
/* Call every DISPATCH_TICK_MS while there are jobs, before dispatch_wake. */
void dispatch_tick(struct dispatch *dispatch);
