/* A search. Events only note what happened (search.c); its steps, and with them the callbacks, are
 * taken from the loop (search_step.c). */
#pragma once

#include "node/remote_cache/state.h"

#define SEARCH_MOST_NODES 24
#define SEARCH_MOST_MANIFESTS 48

/* Nodes to ask, each once, in this order. */
struct queue_of_nodes {
    struct node_id ids[SEARCH_MOST_NODES];
    size_t count, asked;
    uint32_t awaited; /* a bit for each that owes an answer */
};

struct clue {
    struct hash hash;
    struct buf manifest; /* empty once it is checked */
    struct node_id from;
};

/* One attempt to find the result. There is a second after a wait. */
struct look {
    struct queue_of_nodes informants; /* for manifests: the keepers, then those whom they name */
    size_t keepers;
    VEC(struct clue) clues;
    size_t checked, clue_bytes;
    struct hash id;
    struct queue_of_nodes sources; /* for the result with that id */
    struct buf record;             /* from the last of them that was asked */
};

struct search {
    struct exchange *exchange;
    LIST_ENTRY(search) link;
    TAILQ_ENTRY(search) ready_link;
    bool is_ready, is_stepping, is_ended;
    uint64_t number, gives_up_at;
    struct hash key;
    const struct search_callbacks *callbacks;
    void *context;

    struct look look;
    struct node_id arbiter; /* who keeps the claim */
    bool is_party;          /* the arbiter knows of this search */
    bool must_wait, is_woken, has_missed;
};

void search_note_node(struct queue_of_nodes *nodes, const struct node_id *id);
void search_begin_look(struct search *search, bool claims);
void search_clear_look(struct search *search);
/* Goes on until it has to wait. May end the search, but does not free it. */
void search_step(struct search *search);
