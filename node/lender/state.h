/* The state that the lender's parts share. */
#pragma once

#include <sys/types.h>

#include "base/hashmap.h"
#include "node/host/priority.h"
#include "node/lender/lender.h"
#include "sched/steal.h"
#include "toolchain/action/task.h"
#include "toolchain/cache/cache_params.h"
#include "toolchain/cas/cas.h"

/* An origin that is connected. */
struct origin_conn {
    struct lender *lender;
    struct channel *channel;
    uint64_t stranger_number; /* in order of arrival; 0 once the handshake is over */
    struct cas_scope cas_scope;
    struct steal_source source;
    bool is_origin; /* it has spoken as one, and is no cache visitor or the like */
    bool is_own;    /* this very node, compiling ahead of its user's build */

    /* All the facts that it has sent, as frames for supervisors; each reads on from its place. */
    struct buf fact_log;
    struct hashmap downloads; /* by fact id */
    unsigned streams;         /* downloads that it has begun to send and not finished */
};

/* A stolen task. */
struct lease {
    struct origin_conn *conn;
    uint64_t id;
    struct task task;
    struct cache_params params;
    struct buf spec;   /* for its supervisor, if it is of another architecture */
    bool awaits_cache; /* its supervisor waits to hear whether the cache had the result */
    bool clock_is_fixed;
    bool is_speculative;            /* it gives way to another origin's task that is not */
    bool is_spot_check;             /* of another lender, by a user of this PC */
    struct pooled_sandbox *sandbox; /* NULL while it waits for a core */
    unsigned slot;
    uint64_t started_at;
    uint64_t started_us, asked_us, fetch_us; /* the last is its time spent waiting for files */
    uint32_t cpu_ms;                         /* as last reported */
    uint32_t expected_mb;
    char user[LIMIT_NAME]; /* as the origin claims */
};

/* A supervisor process. It serves one origin for its whole life. */
struct pooled_sandbox {
    struct origin_conn *conn;
    struct channel *channel;
    int fd;      /* the channel's */
    pid_t group; /* of its processes; 0 until it is born */
    unsigned slot;
    enum priority priority;
    bool has_priority;
    bool is_stuck; /* the node may not raise it out of idle priority, so it gets no new task */
    size_t facts_sent;
    struct lease *lease;
    uint32_t awaited_file; /* a fact id, or 0 */
    bool awaits_origin;
    uint64_t idle_since;
};

struct lender {
    uv_loop_t *loop;
    uv_timer_t timer, renice_timer, watchdog_timer, relay_timer;
    int open_timers;
    struct lender_options options;
    struct lend_policy policy;
    struct lend_limits limits;
    char cas_dir[sizeof((struct cas_scope *)0)->cas_dir];
    struct err obstacle;
    uint64_t processor;
    uint32_t reserved, running;
    uint64_t stored_since_trim;
    uint64_t arriving; /* bytes in drafts */
    size_t download_count;
    uint64_t accepted_count;
    uint32_t total_mb, available_mb;
    uint64_t memory_read_at;

    struct priority_limits powers;
    pid_t zygote; /* 0 while there are no workers; else also the id of their session */
    int zygote_fd;
    struct exit_watch *zygote_watch;
    uint32_t renice_repeat_ms;
    bool session_yields;
    bool was_reniced; /* since the nursery started */
    const char *yield_obstacle;

    VEC(struct origin_conn *) conns;
    VEC(struct lease *) leases; /* oldest first */
    VEC(struct pooled_sandbox *) sandboxes;
    VEC(struct expiring_scope *) expiring;

    VEC(struct relay_spool *) spools;
    VEC(struct relay_follower *) followers;
    VEC(struct relay_pull *) pulls; /* each fills a spool */
};

/* Starts waiting tasks and steals more. Ends every event that changed anything. */
void lender_advance(struct lender *lender);
