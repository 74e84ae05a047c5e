/* The state that the lender's parts share. */
#pragma once

#include <sys/types.h>

#include "base/table.h"
#include "node/lender/lending.h"
#include "sched/steal.h"
#include "toolchain/files/store.h"
#include "toolchain/task.h"

/* An origin that is connected. */
struct borrower {
    struct lending *lending;
    struct channel *channel;
    struct shelf shelf;
    struct source source;

    /* All the facts that it has sent, as frames for supervisors; each reads on from its place. */
    struct buf fact_log;
    struct table downloads;   /* by fact id */
    struct download *filling; /* files arrive one after another */
};

/* A stolen task. */
struct hold {
    struct borrower *borrower;
    uint64_t lease;
    struct task task;
    bool clock_is_fixed;
    struct worker *worker; /* NULL while it waits for a core */
    unsigned slot;
};

/* A supervisor process. It serves one origin for its whole life. */
struct worker {
    struct borrower *borrower;
    struct channel *channel;
    pid_t pid;
    size_t facts_sent;
    struct hold *hold;
    uint32_t awaited_file; /* a fact id, or 0 */
    bool awaits_origin;
    uint64_t idle_since;
};

struct lending {
    uv_loop_t *loop;
    uv_timer_t timer;
    struct lending_options options;
    char store[sizeof((struct shelf *)0)->store];
    struct err obstacle;
    uint64_t processor;
    uint32_t reserved, running;
    uint64_t stored_since_trim;

    VEC(struct borrower *) borrowers;
    VEC(struct hold *) holds; /* oldest first */
    VEC(struct worker *) workers;
};

/* Starts waiting tasks and steals more. Ends every event that changed anything. */
void lending_advance(struct lending *lending);
