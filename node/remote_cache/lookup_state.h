/* A lookup. Events only note what happened (lookup.c); its steps, and with them the callbacks, are
 * taken from the loop (remote_lookup_step.c). */
#pragma once

#include "node/remote_cache/state.h"

#define LOOKUP_MOST_NODES 24
#define LOOKUP_MOST_MANIFESTS 48

/* Nodes to ask, each once, in this order. */
struct node_queue {
    struct node_id ids[LOOKUP_MOST_NODES];
    size_t count, asked;
    uint32_t awaited; /* a bit for each that owes an answer */
};

struct manifest_candidate {
    struct hash hash;
    struct buf manifest; /* empty once it is checked */
    struct node_id from;
};

/* One attempt to find the result. There is a second after a wait. */
struct lookup_attempt {
    struct node_queue
        manifest_sources; /* for manifests: the index nodes, then those whom they name */
    size_t index_nodes;
    VEC(struct manifest_candidate) candidates;
    size_t checked, candidate_bytes;
    struct hash id;
    struct node_queue sources; /* for the result with that id */
    struct buf record;         /* from the last of them that was asked */
};

struct remote_lookup {
    struct remote_cache *cache;
    LIST_ENTRY(remote_lookup) link;
    TAILQ_ENTRY(remote_lookup) ready_link;
    bool is_ready, is_stepping, is_ended;
    uint64_t number, gives_up_at;
    struct hash key;
    const struct remote_lookup_callbacks *callbacks;
    void *context;

    struct lookup_attempt attempt;
    struct node_id coordinator; /* the index node that has the claim */
    bool is_in_flight;          /* the coordinator knows of this lookup */
    bool must_wait, is_woken, has_missed;
};

void node_queue_add(struct node_queue *nodes, const struct node_id *id);
void remote_lookup_begin(struct remote_lookup *remote_lookup, bool claims);
void remote_lookup_clear(struct remote_lookup *remote_lookup);
/* Goes on until it has to wait. May end the lookup, but does not free it. */
void remote_lookup_step(struct remote_lookup *remote_lookup);
