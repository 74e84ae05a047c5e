/* Messages at the door and to a guest. Nothing here has a network socket, so answers go nowhere. */
#include "gossip/update.h"
#include "node/cluster/guest.h"
#include "node/cluster/state.h"
#include "tests/fuzz/fuzz.h"

static const struct mesh_key key = {{1}};

static void seed_seek(struct buf *out)
{
    join_write_announcement(&(struct cluster){.id = {{2}}}, NULL, out);
}

/* A notice, with the fields of a knock too. */
static void seed_notice(struct buf *out)
{
    datagram_begin(out, DATAGRAM_PLAIN);
    struct wire_out root = wire_begin_message(out, 2);
    wire_put_bytes(&root, "mesh", span_of(&(struct mesh_tag){{0}}, sizeof(struct mesh_tag)));
    wire_put_bytes(&root, "box", span_of(&key, sizeof key));
    wire_put_text(&root, "name", "pc");
    wire_put_bytes(&root, "pad", span_of((uint8_t[256]){0}, 256));
}

static bool run_door(struct span input, struct buf *again)
{
    struct datagram_header header;
    struct net_interface iface = {
        .index = 2, .addresses[0].address = fuzz_address, .address_count = 1};
    if (!datagram_read_header(input, &header))
        return false;
    for (int state = 0; state < 3; state++) {
        struct cluster cluster = {
            .id = {{3}},
            .now = 1000,
            .joined = state > 0,
            .sockets.only_loopback = true,
            .saved.state = {.settled = true, .door_until = state == 2 ? 9000 : 0},
            .door.knocked_at = 500,
            .log_lines = {UINT32_MAX}};
        cluster.saved.door_interfaces =
            (struct door_interfaces){.carrier_ids = {interface_carrier_id(&iface)}, .count = 1};
        cluster.saved.state.networks[0] = interface_network(&iface.addresses[0]);
        cluster.saved.state.network_count = 1;
        assert(door_is_open_on(&cluster, &iface) == (state == 2));
        join_receive(&cluster,
                     &(struct arrival){input, address_of_tunnel(1), &iface, .on_link = true});
        assert(cluster.joined == (state > 0));
    }
    return true;
}

static void seed_retired(struct buf *out)
{
    struct saved_state saved = {0};
    mesh_key_derive(&saved.key, "retired key", span_of(NULL, 0), (uint8_t *)saved.retired);
    datagram_begin(out, DATAGRAM_PLAIN);
    struct wire_out root = wire_begin_message(out, DOOR_RETIRED);
    wire_put_bytes(&root, "marks", span_of(saved.retired, sizeof saved.retired));
}

static void seed_welcome(struct buf *out)
{
    struct wire_out root = wire_begin(out);
    wire_put_bytes(&root, "key", span_of(&key, sizeof key));
    cluster_state_write(&(struct cluster_state){true, true, 3, 9000, {7}, 1}, 0, &root);
}

/* The input is what a welcome's box holds, which anybody who hears the knock can seal. */
static bool run_welcome(struct span input, struct buf *again)
{
    struct net_interface iface = {
        .index = 2, .addresses[0].address = fuzz_address, .address_count = 1};
    struct cluster cluster = {.now = 1000, .sockets.only_loopback = true, .door.knocked_at = 500};
    struct buf datagram = {0};
    uint8_t box[LIMIT_DATAGRAM / 2 + crypto_box_SEALBYTES];
    size_t size = MIN_OF(input.size, LIMIT_DATAGRAM / 2);
    join_start(&cluster);
    assert(!crypto_box_seal(box, input.data, size, cluster.door.public_key));
    datagram_begin(&datagram, DATAGRAM_PLAIN);
    struct wire_out root = wire_begin_message(&datagram, 4);
    wire_put_bytes(&root, "box", span_of(box, size + crypto_box_SEALBYTES));
    join_receive(&cluster, &(struct arrival){buf_span(&datagram), address_of_tunnel(1), &iface,
                                             .on_link = true});
    buf_free(&datagram);
    return cluster.joined;
}

static void seed_member_feed(struct buf *out)
{
    struct member_update update = {.member = {{{1}}, fuzz_address, .status.name = "pc"}};
    struct wire_out root = wire_begin(out);
    wire_put_bool(&root, "local", true);
    member_update_write(&update, &root, "self");
    struct wire_out members = wire_put_array(&root, "members");
    struct wire_out entry = wire_put_map(&members, NULL);
    update.member.id.bytes[0]++;
    member_update_write(&update, &entry, "record");
}

static void on_member(void *context, const struct member *member)
{
    assert(member->state <= MEMBER_LEFT && member->status.slots <= LIMIT_SLOTS);
    fuzz_check_printable(member->status.name);
}

static bool run_member_feed(const wire_value *map, struct buf *again)
{
    struct guest guest = {.cluster = &(struct cluster){.callbacks.member_changed = on_member}};
    guest_members_read(&guest, map, &fuzz_address);
    guest_members_doubt(&guest, 0);
    guest_members_tick(&guest);
    free(guest.members.items);
    return guest.members.count;
}

const struct parser fuzz_peers[] = {
    {"seek", run_door, .seed = seed_seek},
    {"notice", run_door, .seed = seed_notice},
    {"retired", run_door, .seed = seed_retired},
    {"welcome", run_welcome, .seed = seed_welcome},
    {"member_feed", .run_map = run_member_feed, .seed = seed_member_feed},
    {0},
};
