/* A compile that a build is expected to ask for, and the speculative request that runs it ahead. */
#pragma once

#include "node/origin/build_context.h"
#include "node/origin/speculative_result.h"
#include "sched/speculation.h"
#include "toolchain/inputs/invalidation.h"

enum prediction_state {
    PREDICTION_PENDING, /* it is to be started, or started again */
    PREDICTION_ACTIVE,  /* its request is under way */
    PREDICTION_BLOCKED, /* it lacks a file or has failed, and waits for a change to what it saw */
    PREDICTION_HELD,
    PREDICTION_DONE, /* the build has asked for it, or it has been given up */
};

/* What the predictions of one build share. Zero it and set `origin` to start. */
struct speculation {
    struct origin *origin;
    struct build_context context;
    struct speculation_budget budget;
    size_t most_bytes;       /* of held results */
    size_t invocation_bytes; /* of all that are not done */
    uint32_t active;
    bool has_restarts;               /* one has become pending again; for the owner to clear */
    LIST_HEAD(, prediction) waiting; /* the blocked and the held */
    uint32_t file_cache_serial;
    size_t changed_at;
};

struct prediction {
    struct speculation *speculation;
    enum prediction_state state;
    struct invocation invocation; /* empty once it is done */
    uint32_t expected_ms;
    unsigned attempts;

    struct request *request; /* while it is active or held */
    uint32_t cost_ms;        /* of that, as expected and then as measured */
    struct speculative_result *held;
    LIST_ENTRY(prediction) in_waiting;
    struct invalidation_set invalidation;

    /* These are the owner's. */
    uint64_t earlier_ms; /* the work that comes before it in the build */
    int64_t deadline;
    uint64_t requested_at; /* by CLOCK_BOOTTIME; 0 if the build has not asked for it */
    bool is_in_order;
    bool is_urgent;
};

/* Makes one that is done pending. Takes the invocation. */
void prediction_renew(struct prediction *prediction, struct invocation *invocation);
void prediction_start(struct prediction *prediction);
/* Restarts one with a request, if the build's context has changed in a way that matters to it. */
void prediction_review_context(struct prediction *prediction);
void prediction_give_up(struct prediction *prediction);

/* What became of its request. Each may end that. */
void prediction_succeeded(struct prediction *prediction, const struct candidate_result *candidate);
/* `observed`, which holds now, is what it failed on; NULL if that has changed already. */
void prediction_failed(struct prediction *prediction, const struct observations *observed,
                       uint32_t cpu_ms);

enum prediction_use {
    PREDICTION_UNUSED,
    PREDICTION_MISMATCHED, /* it was started with another context than the real request's */
    PREDICTION_USED,       /* the real request is done, and its wrapper is seen to */
};

/* The build asks for it. It is done afterwards. */
enum prediction_use prediction_match(struct prediction *prediction, struct request *real);

/* Restarts those that waited for a change which the file cache has now seen. */
void speculation_review(struct speculation *speculation);
