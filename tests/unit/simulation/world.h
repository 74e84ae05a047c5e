/* A room on a virtual clock. Membership is the real gossip/, and every scheduling decision the real
 * sched/. The files here stand in for node/: they carry messages and keep time as it does. */
#pragma once

#include "sched/dispatch.h"
#include "sched/steal.h"
#include "tests/unit/gossip/network.h"

#define PCS 10
#define ORIGINS 3 /* the first PCs; they lend too */
#define TASKS 80  /* of each origin */

enum note_type {
    NOTE_CLOSE,
    NOTE_BEAT,
    /* from the origin */
    NOTE_WAKE,
    NOTE_NONE, /* value: whether it was asked ahead */
    NOTE_TASK,
    NOTE_CANCEL,
    /* from the lender */
    NOTE_STEAL, /* value: whether ahead */
    NOTE_STARTED,
    NOTE_PROGRESS, /* value: processor time */
    NOTE_ENDED,    /* value: a lease_ending */
};

struct note {
    enum note_type type;
    uint64_t lease, value, due;
    struct task *task; /* stands for the command, and for its result */
};

struct end {
    struct pc *pc;
    struct end *other;
    bool is_open;
    VEC(struct note) inbox;
    size_t taken;
    uint64_t heard_at;
};

/* Ordered and reliable, like TCP: a lost or cut-off message comes late, or the end closes first. */
struct connection {
    struct end at_origin, at_lender;
    struct steal_source source;
};

struct task {
    uint64_t submit_at, local_until;
    uint32_t expected_ms, cost_ms;
    bool is_submitted, is_local;
    struct job *job;
    unsigned applied;
};

/* A lender, as an origin sees it. */
struct lender_conn {
    struct pc *origin;
    struct member member;
    struct dispatch_lender *lender;
    struct connection *connection;
    bool owes_answer;
    uint64_t expecting_since;
};

/* A task, as its lender sees it. */
struct sim_lease {
    struct connection *connection;
    struct task *task;
    uint64_t lease;
    bool is_running;
    double cpu_ms;
};

struct pc {
    struct world *world;
    size_t index;
    struct sim_node *node;
    uint32_t cores;
    double speed; /* the share of a core that a task gets */
    uint64_t restart_at;

    struct dispatch dispatch;
    struct task tasks[TASKS];
    uint64_t ticked_at;

    VEC(struct connection *) origins;
    VEC(struct sim_lease) leases;
    uint64_t beaten_at;
};

/* What has happened, so that a test can tell that it tried what it meant to. */
struct sim_counts {
    size_t remote, local, races, cancelled, late_results, reruns, silences, deaths;
};

struct world {
    uint64_t seed;
    struct network *network;
    struct pc pcs[PCS];
    VEC(struct connection *) connections;
    unsigned bad_result_percent;
    struct sim_counts *counts;
};

#define REQUIRE(world, condition) world_require(world, condition, #condition)

/* world.c */
struct world *world_new(uint64_t seed, struct sim_counts *counts);
void world_free(struct world *world);
void world_step(struct world *world);
void world_require(const struct world *world, bool leases, const char *what);
uint64_t world_random(struct world *world, uint64_t below);
uint64_t pc_now(const struct pc *pc);
/* A killed node's connections are reset; those of a PC that loses power just fall silent. */
void pc_crash(struct pc *pc, bool loses_power);
void pc_restart(struct pc *pc);
struct connection *connection_open(struct pc *origin, const struct member *lender);
void end_send(struct end *end, struct note note);
void end_close(struct end *end);
bool end_receive(struct end *end, struct note *note);

/* origin.c */
void origin_start(struct pc *pc);
/* The wrappers of the tasks that were waiting run them plainly. */
void origin_stop(struct pc *pc);
void origin_step(struct pc *pc);
void origin_finish_local_tasks(struct pc *pc);
void origin_member_changed(struct pc *pc, const struct member *member);

/* lender.c */
void lender_step(struct pc *pc);

/* invariants.c */
void invariants_check(const struct world *world);
