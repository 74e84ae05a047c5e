/* Many swims on a virtual clock, joined by a network that loses, delays and partitions. */
#pragma once

#include "gossip/swim.h"

struct sim_node {
    struct swim *swim; /* NULL while it is down */
    struct node_id id;
    struct address address;
    struct node_status status;
    struct cluster_state cluster_state;
    uint64_t skew, wake_at;
    uint64_t frozen_until; /* it gets no CPU before then */
    int side;              /* only nodes on one side reach each other */
    size_t bytes;          /* sent and received, with all headers */
};

struct sim_packet {
    struct node_id sender;
    struct address from;
    size_t to;
    struct buf bytes;
};

#define SIM_STEP_MS 10
#define SIM_SLOTS 64
#define SIM_MOST_NODES 1024

struct network {
    uint64_t now, random;
    unsigned loss_percent;
    unsigned jitter_steps; /* further delay, which reorders; at most SIM_SLOTS - 4 */
    void (*member_changed)(void *context, size_t viewer, const struct member *member); /* or NULL */
    void *context;
    size_t false_deaths; /* reports of the death of a running node on the same side */
    size_t count;
    struct sim_node nodes[SIM_MOST_NODES];
    VEC(struct sim_packet) in_flight[SIM_SLOTS];
};

/* Starts `count` nodes at once. */
struct network *network_new(size_t count, uint64_t seed);
/* The same, but they know each other from the start: a large crowd is slow to simulate meeting. */
struct network *network_new_acquainted(size_t count, uint64_t seed);
void network_free(struct network *network);
uint64_t network_random(struct network *network, uint64_t below);
/* Starts or restarts a node with a new id, and has it say hello to `contact`. */
void network_start(struct network *network, size_t index, size_t contact);
void network_say_hello(struct network *network, size_t index, size_t contact);
void network_stop(struct network *network, size_t index, bool say_goodbye);
void network_move(struct network *network, size_t index, uint8_t subnet);
/* Call after giving a node an event. */
void network_take_actions(struct network *network, size_t index);
void network_run(struct network *network, uint64_t ms);

size_t network_index_of(const struct address *address);
/* What `viewer` lists for `subject`, or NULL. */
const struct member *network_view(const struct network *network, size_t viewer, size_t subject);
/* Whether every running node lists exactly the other running nodes as live. */
bool network_agrees(const struct network *network);
