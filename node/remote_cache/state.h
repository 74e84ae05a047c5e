/* What the parts of the exchange share. */
#pragma once

#include <sys/queue.h>

#include "base/hashmap.h"
#include "node/remote_cache/transfer.h"
#include "node/remote_cache/location_index.h"
#include "toolchain/cache/cache_entry.h"

/* This node, or another member. It is freed only by neighbours_tick. */
struct neighbour {
    struct exchange *exchange;
    struct node_id id;
    uint16_t number; /* its place in the exchange's list */
    struct address address;
    char name[LIMIT_NAME];
    bool is_live;
    uint64_t forget_at; /* while it is not live */

    /* One that failed is passed over until it answers a ping. */
    bool is_benched;
    unsigned failures;
    uint64_t ping_at;

    /* The line: the connection that this node opened to it. */
    struct channel *line;
    struct haul haul;
    size_t replies_owed;
    unsigned silent_ticks;
    uint64_t last_heard, last_used;

    bool is_owed_news, gets_news; /* all that it keeps: in the next round, in this one */
    struct buf batch;             /* tags to announce, or `struct holding`s to offer */
    bool is_offer_out;
};

/* A connection that another node opened to this one. */
struct visitor {
    struct exchange *exchange;
    struct channel *channel;
    struct haul haul;
    size_t claims;
};

/* A search, as the keeper of its claim knows it. */
struct party {
    struct visitor *visitor; /* NULL for one of this node's own */
    uint64_t number;
};

struct holding {
    struct hash key, id;
};

struct repair {
    struct holding holding;
    struct node_id to;
};

/* The rounds in which this node tells keepers what it holds. */
struct spread {
    enum {
        SPREAD_RESTS,
        SPREAD_ANNOUNCES,
        SPREAD_SETTLES,
        SPREAD_OFFERS,
    } phase;
    struct vault_listing *listing;
    bool is_due;
    uint64_t due_at, due_since, offers_at, refresh_at;
    size_t departures, first_new_rank;
    VEC(struct repair) repairs;
};

struct exchange {
    uv_loop_t *loop;
    const struct channel_credentials *credentials;
    struct vault *vault;
    bool asks, serves, is_hurried;
    uv_timer_t chores, watch;
    uv_idle_t pump;
    int open_handles;

    struct neighbour *self;
    VEC(struct neighbour *) neighbours; /* with NULL for a free number */
    struct table neighbours_by_id;
    size_t lines, in_transit;
    VEC(struct visitor *) visitors;
    struct pointers pointers;
    struct spread spread;

    struct table claims_by_key;
    LIST_HEAD(, claim) claims;
    size_t parties;
    uint64_t claim_ms;

    struct table searches_by_number;
    LIST_HEAD(, search) searches;
    TAILQ_HEAD(, search) ready;
    uint64_t last_search;

    struct vault_counts counts;
    uint64_t save_counts_at; /* 0 if they are saved */
};

/* exchange.c */

/* Whether this node may publish and keep for others: it is a member, and not switched off. */
bool exchange_keeps(const struct exchange *exchange);
/* There is background work. */
void exchange_hurry(struct exchange *exchange);

/* neighbours.c */

struct neighbour *neighbour_find(const struct exchange *exchange, const struct node_id *id);
/* May be NULL even for a number from the pointers, which a full disk can keep from forgetting. */
struct neighbour *neighbour_numbered(const struct exchange *exchange, uint16_t number);
/* NULL if there are too many. */
struct neighbour *neighbour_meet(struct exchange *exchange, const struct node_id *id);
bool neighbour_is_usable(const struct neighbour *neighbour);
void neighbour_failed(struct neighbour *neighbour, const char *why);
void neighbour_answered(struct neighbour *neighbour);
/* The best first; this node may be one. Returns how many. */
size_t neighbours_keeping(const struct exchange *exchange, const struct hash *key,
                          struct neighbour *keepers[CACHE_KEEPERS]);
/* The live ones that are said to hold `tag`, other than this node. Returns how many. */
size_t neighbours_holding(const struct exchange *exchange, uint64_t tag,
                          struct node_id holders[CACHE_HOLDERS]);
void neighbours_tick(struct exchange *exchange);
void neighbours_free(struct exchange *exchange);

/* line.c */

/* Sends a message that is owed a reply, and frees it. False if there can be no connection now. */
bool line_request(struct neighbour *neighbour, struct buf *message);
void line_push(struct neighbour *neighbour, const struct order *order);
/* Pings over a quiet line, so that each end soon notices the loss of the other. */
void line_keep_alive(struct neighbour *neighbour);
void line_close(struct neighbour *neighbour);

/* visitor.c */

/* Those of one node, or with NULL all. */
void visitors_close(struct exchange *exchange, const struct node_id *id);
void visitors_tick(struct exchange *exchange);

/* claims.c */

/* Says whether another has the key, in which case `party` will be woken. */
bool claims_enter(struct exchange *exchange, const struct hash *key, struct party party);
void claims_leave(struct exchange *exchange, const struct hash *key, struct party party,
                  bool is_published);
/* There is a result to look for. */
void claims_settle(struct exchange *exchange, const struct hash *key);
void claims_drop_visitor(struct exchange *exchange, const struct visitor *visitor);
void claims_tick(struct exchange *exchange);
void claims_free(struct exchange *exchange);

/* search.c */

/* A CACHE_MANIFESTS, a CACHE_ABSENT or a CACHE_WAKE. */
void searches_hear(struct neighbour *from, const wire_value *message);
/* Takes over `record`. */
void searches_take_record(struct neighbour *from, uint64_t number, struct buf *record);
void searches_wake(struct exchange *exchange, uint64_t number, bool is_heir);
void searches_lose(const struct neighbour *neighbour);
void searches_tick(struct exchange *exchange);

/* spread.c */

/* Tells the keepers of a result that has just come here; a new one is also copied to one. */
void spread_result(struct exchange *exchange, const struct holding *holding, bool is_new);
void spread_note_holder(struct exchange *exchange, const struct holding *holding,
                        const struct neighbour *holder);
/* It has become usable, or stopped being so. */
void spread_roster_changed(struct neighbour *neighbour);
void spread_hear_want(struct neighbour *from, const wire_value *message);
/* Says whether it has more to do soon. */
bool spread_step(struct exchange *exchange);
void spread_stop(struct exchange *exchange);
