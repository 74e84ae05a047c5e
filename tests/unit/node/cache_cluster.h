/* Real remote caches on one loop, which reach each other over 127.0.0.1. The test plays the gossip.
 */
#pragma once

#include "tests/unit/unit.h"

#include "base/clock.h"
#include "node/remote_cache/state.h"

#define PCS 12

#define RUN_UNTIL(condition)                                                                       \
    do {                                                                                           \
        for (uint64_t end = clock_ms() + 30000; !(condition) && clock_ms() < end;)                 \
            turn();                                                                                \
        assert_true(condition);                                                                    \
    } while (0)

struct pc {
    struct remote_cache *remote_cache; /* NULL while it is off */
    struct identity identity;
    struct channel_credentials credentials;
    struct member member;
    char dir[64];
    int listener;
    bool is_deaf; /* it ignores the cache's messages, as an older release does */
};

/* A result whose bytes follow from its numbers. Variants of one key share a manifest. */
struct sample {
    struct cache_entry entry;
    struct buf manifest, sealed;
};

struct seeker {
    struct remote_lookup *lookup; /* NULL once it has found */
    struct sample wanted;
    unsigned rejects; /* so many results do not open */
    bool has_found, has_missed;
    char node[LIMIT_NAME];
};

extern uv_loop_t loop;
extern struct pc pcs[PCS];

int cache_cluster_set_up(void **state);
int cache_cluster_tear_down(void **state);
void turn(void);
/* Until no announcement, repair or answer is pending. */
void settle(void);

/* With a new id, and the directory that it had. */
void pc_start(struct pc *pc, bool is_guest);
void pcs_start(size_t from, size_t to);
/* Nobody is told. */
void pc_crash(struct pc *pc);
void pc_report(struct pc *pc, enum member_state state);
void pc_stop(struct pc *pc);
void pc_publish(struct pc *pc, unsigned key, unsigned variant);
bool pc_holds(struct pc *pc, unsigned key, unsigned variant);
unsigned count_replicas(unsigned key, unsigned variant);
/* A key whose first index node is `index_node`. */
unsigned key_kept_by(const struct pc *index_node);

/* Key BIG_KEY takes many chunks. */
#define BIG_KEY 1000000
struct sample sample_make(unsigned key, unsigned variant);
void sample_free(struct sample *sample);

void seek(struct seeker *seeker, struct pc *pc, unsigned key, unsigned variant, bool claims);
void seeker_end(struct seeker *seeker, bool is_published);
/* Looks up the first `count` keys at once, and says how many were found. Nothing is kept. */
unsigned count_findable(struct pc *pc, unsigned count, unsigned variant);
