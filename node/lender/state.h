/* The state that the lender's parts share. */
#pragma once

#include <sys/types.h>

#include "base/hashmap.h"
#include "node/lender/lender.h"
#include "node/host/priority.h"
#include "sched/steal.h"
#include "toolchain/cache/cache_params.h"
#include "toolchain/cas/cas.h"
#include "toolchain/action/task.h"

/* An origin that is connected. */
struct borrower {
    struct lending *lending;
    struct channel *channel;
    uint64_t stranger_number; /* in order of arrival; 0 once the handshake is over */
    struct shelf shelf;
    struct source source;
    bool is_origin; /* it has spoken as one, and is no cache visitor or the like */
    bool is_own;    /* this very node, compiling ahead of its user's build */

    /* All the facts that it has sent, as frames for supervisors; each reads on from its place. */
    struct buf fact_log;
    struct table downloads; /* by fact id */
    unsigned streams;       /* downloads that it has begun to send and not finished */
};

/* A stolen task. */
struct hold {
    struct borrower *borrower;
    uint64_t lease;
    struct task task;
    struct terms terms;
    struct buf mapping; /* for its supervisor, if it is of another architecture */
    bool is_sketched;   /* its supervisor waits to hear whether the cache had the result */
    bool clock_is_fixed;
    bool is_speculative;   /* it gives way to another origin's task that is not */
    bool is_spot_check;    /* of another lender, by a user of this PC */
    struct worker *worker; /* NULL while it waits for a core */
    unsigned slot;
    uint64_t started_at;
    uint64_t started_us, asked_us, fetch_us; /* the last is its time spent waiting for files */
    uint32_t cpu_ms;                         /* as last reported */
    uint32_t expected_mb;
    char user[LIMIT_NAME]; /* as the origin claims */
};

/* A supervisor process. It serves one origin for its whole life. */
struct worker {
    struct borrower *borrower;
    struct channel *channel;
    int fd;      /* the channel's */
    pid_t group; /* of its processes; 0 until it is born */
    unsigned slot;
    enum priority priority;
    bool is_ranked;
    bool is_stuck; /* the node may not raise it out of idle priority, so it gets no new task */
    size_t facts_sent;
    struct hold *hold;
    uint32_t awaited_file; /* a fact id, or 0 */
    bool awaits_origin;
    uint64_t idle_since;
};

struct lending {
    uv_loop_t *loop;
    uv_timer_t timer, rank_timer, guard_timer, relay_timer;
    int open_timers;
    struct lending_options options;
    struct work_stance stance;
    struct work_limits limits;
    char store[sizeof((struct shelf *)0)->store];
    struct err obstacle;
    uint64_t processor;
    uint32_t reserved, running;
    uint64_t stored_since_trim;
    uint64_t arriving; /* bytes in drafts */
    size_t download_count;
    uint64_t accepted_count;
    uint32_t total_mb, available_mb;
    uint64_t memory_read_at;

    struct rank_powers powers;
    pid_t nursery; /* 0 while there are no workers; else also the id of their session */
    int nursery_fd;
    struct exit_watch *nursery_watch;
    uint32_t rank_repeat_ms;
    bool session_yields;
    bool was_reranked; /* since the nursery started */
    const char *yield_obstacle;

    VEC(struct borrower *) borrowers;
    VEC(struct hold *) holds; /* oldest first */
    VEC(struct worker *) workers;
    VEC(struct left_shelf *) left_shelves;

    VEC(struct spool *) spools;
    VEC(struct follower *) followers;
    VEC(struct pull *) pulls; /* each fills a spool */
};

/* Starts waiting tasks and steals more. Ends every event that changed anything. */
void lending_advance(struct lending *lending);
