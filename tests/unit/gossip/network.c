#include "tests/unit/gossip/network.h"

#include <stdlib.h>
#include <string.h>

#include "crypto/datagram.h"
#include "gossip/state.h"
#include "tests/unit/unit.h"

#define HEADERS (DATAGRAM_OVERHEAD + 8 + 20 + 14)

uint64_t network_random(struct network *network, uint64_t below)
{
    network->random = network->random * 6364136223846793005 + 1442695040888963407;
    return (network->random >> 33) % below;
}

size_t network_index_of(const struct address *address)
{
    return (size_t)address->ip[13] << 8 | address->ip[15];
}

static void post(struct network *network, struct sim_packet packet, uint64_t steps)
{
    VEC_PUSH(network->in_flight[(network->now / SIM_STEP_MS + steps) % SIM_SLOTS], packet);
}

static void send_to(struct network *network, struct sim_node *node, const struct address *to,
                    struct span message)
{
    struct sim_packet packet = {
        .sender = node->id, .from = node->address, .to = network_index_of(to)};
    const struct sim_node *target = &network->nodes[packet.to];
    assert_true(message.size <= DATAGRAM_PAYLOAD);
    node->bytes += message.size + HEADERS;
    if (!address_equal(to, &target->address) || target->side != node->side ||
        network_random(network, 100) < network->loss_percent)
        return;
    buf_append(&packet.bytes, message.data, message.size);
    post(network, packet, 1 + network_random(network, 3 + network->jitter_steps));
}

void network_take_actions(struct network *network, size_t index)
{
    struct sim_node *node = &network->nodes[index];
    struct swim_action action;
    while (swim_next_action(node->swim, &action)) {
        const struct sim_node *subject = &network->nodes[network_index_of(&action.member.address)];
        bool is_there = subject->swim && subject->side == node->side;
        if (action.kind == SWIM_SEND) {
            send_to(network, node, &action.to, action.message);
        } else if (action.kind == SWIM_TCP_PING) {
            if (is_there)
                swim_tcp_ping_answered(node->swim, network->now + node->skew, &action.member.id);
        } else if (action.kind != SWIM_STATE_CHANGED) {
            network->false_deaths += action.member.state >= MEMBER_DEAD && is_there &&
                                     node_id_equal(&subject->id, &action.member.id);
            if (network->member_changed)
                network->member_changed(network->context, index, &action.member);
        }
    }
    node->wake_at = swim_wake_at(node->swim);
}

static void boot(struct network *network, size_t index)
{
    struct sim_node *node = &network->nodes[index];
    *node = (struct sim_node){
        .address = {.ip = {[10] = 0xff, 0xff, 10, (uint8_t)(index >> 8), 0, (uint8_t)index},
                    .port = 6374},
        .status = {.arch = "x86_64", .cpus = 8, .slots = 8, .load_percent = 12, .free_mb = 9000},
        .skew = network_random(network, (uint64_t)10 * 3600 * 1000),
    };
    text_format(node->status.name, sizeof node->status.name, "library-pc%zu", index);
    for (size_t i = 0; i < sizeof node->id; i++)
        node->id.bytes[i] = (uint8_t)network_random(network, 256);
    node->swim = swim_new(&node->id, &node->status, &node->cluster_state, network->now + node->skew,
                          network_random(network, UINT32_MAX));
    network->count = MAX_OF(network->count, index + 1);
}

void network_say_hello(struct network *network, size_t index, size_t contact)
{
    struct buf hello = {0};
    swim_write_hello(&hello, true);
    send_to(network, &network->nodes[index], &network->nodes[contact].address, buf_span(&hello));
    buf_free(&hello);
}

void network_start(struct network *network, size_t index, size_t contact)
{
    boot(network, index);
    network_say_hello(network, index, contact);
}

void network_stop(struct network *network, size_t index, bool say_goodbye)
{
    struct sim_node *node = &network->nodes[index];
    if (say_goodbye) {
        swim_leave(node->swim, network->now + node->skew);
        network_take_actions(network, index);
    }
    swim_free(node->swim);
    node->swim = NULL;
}

void network_move(struct network *network, size_t index, uint8_t subnet)
{
    network->nodes[index].address.ip[14] = subnet;
    swim_moved(network->nodes[index].swim);
    network_take_actions(network, index);
}

static void deliver(struct network *network, struct sim_packet packet)
{
    struct sim_node *node = &network->nodes[packet.to];
    if (node->swim && network->now < node->frozen_until) {
        post(network, packet, 1);
        return;
    }
    if (node->swim) {
        node->bytes += packet.bytes.size + HEADERS;
        swim_receive(node->swim, network->now + node->skew, &packet.sender, &packet.from,
                     buf_span(&packet.bytes));
        network_take_actions(network, packet.to);
    }
    buf_free(&packet.bytes);
}

/* Timers come before input, as in libuv. */
void network_run(struct network *network, uint64_t ms)
{
    for (uint64_t end = network->now + ms; network->now < end;) {
        network->now += SIM_STEP_MS;
        for (size_t i = 0; i < network->count; i++) {
            struct sim_node *node = &network->nodes[i];
            if (node->swim && network->now >= node->frozen_until &&
                network->now + node->skew >= node->wake_at) {
                swim_tick(node->swim, network->now + node->skew);
                network_take_actions(network, i);
            }
        }
        size_t slot = network->now / SIM_STEP_MS % SIM_SLOTS;
        for (size_t i = 0; i < network->in_flight[slot].count; i++)
            deliver(network, network->in_flight[slot].items[i]);
        network->in_flight[slot].count = 0;
    }
}

struct network *network_new(size_t count, uint64_t seed)
{
    struct network *network = mem_new(sizeof *network);
    network->random = seed;
    for (size_t i = 0; i < count; i++)
        network_start(network, i, 0);
    return network;
}

struct network *network_new_acquainted(size_t count, uint64_t seed)
{
    struct network *network = network_new(0, seed);
    for (size_t i = 0; i < count; i++)
        boot(network, i);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count; j++) {
            const struct sim_node *other = &network->nodes[j];
            struct member_update update = {
                .member = {.id = other->id, .address = other->address, .status = other->status}};
            members_merge(network->nodes[i].swim, &update, false);
            network_take_actions(network, i);
        }
    }
    return network;
}

void network_free(struct network *network)
{
    for (size_t i = 0; i < network->count; i++)
        swim_free(network->nodes[i].swim);
    for (size_t slot = 0; slot < SIM_SLOTS; slot++) {
        for (size_t i = 0; i < network->in_flight[slot].count; i++)
            buf_free(&network->in_flight[slot].items[i].bytes);
        free(network->in_flight[slot].items);
    }
    free(network);
}

const struct member *network_view(const struct network *network, size_t viewer, size_t subject)
{
    const struct swim *swim = network->nodes[viewer].swim;
    for (size_t i = 0; i < swim_member_count(swim); i++)
        if (node_id_equal(&swim_member_at(swim, i)->id, &network->nodes[subject].id))
            return swim_member_at(swim, i);
    return NULL;
}

bool network_agrees(const struct network *network)
{
    for (size_t viewer = 0; viewer < network->count; viewer++) {
        size_t live = 0;
        if (!network->nodes[viewer].swim)
            continue;
        for (size_t subject = 0; subject < network->count; subject++) {
            if (subject == viewer || !network->nodes[subject].swim)
                continue;
            const struct member *member = network_view(network, viewer, subject);
            if (!member || member->state > MEMBER_SUSPECT ||
                !address_equal(&member->address, &network->nodes[subject].address))
                return false;
            live++;
        }
        if (live != swim_live_count(network->nodes[viewer].swim))
            return false;
    }
    return true;
}
