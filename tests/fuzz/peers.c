/* Messages that act on a node's state: at the door, to a guest and to the cache. Nothing here has a
 * network socket, so answers go nowhere. */
#include <sys/socket.h>
#include <unistd.h>

#include "base/frame.h"
#include "gossip/record.h"
#include "node/cache/exchange.h"
#include "node/cache/protocol.h"
#include "node/room/guest.h"
#include "node/room/state.h"
#include "tests/fuzz/fuzz.h"

static const struct mesh_key key = {{1}};

static void seed_seek(struct buf *out)
{
    knock_write_announcement(&(struct room){.id = {{2}}}, NULL, out);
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
    struct link link = {.index = 2, .addresses[0].address = fuzz_address, .address_count = 1};
    if (!datagram_read_header(input, &header))
        return false;
    for (int state = 0; state < 3; state++) {
        struct room room = {
            .id = {{3}},
            .now = 1000,
            .joined = state > 0,
            .sockets.only_loopback = true,
            .membership.charter = {.settled = true, .door_until = state == 2 ? 9000 : 0},
            .door.knocked_at = 500,
            .log_lines = {UINT32_MAX}};
        room.membership.door_links =
            (struct door_links){.pluggings = {link_plugging(&link)}, .count = 1};
        room.membership.charter.networks[0] = link_network(&link.addresses[0]);
        room.membership.charter.network_count = 1;
        assert(door_is_open_on(&room, &link) == (state == 2));
        knock_receive(&room,
                      &(struct arrival){input, address_of_tunnel(1), &link, .on_link = true});
        assert(room.joined == (state > 0));
    }
    return true;
}

static void seed_roster(struct buf *out)
{
    struct record record = {.member = {{{1}}, fuzz_address, .vitals.name = "pc"}};
    struct wire_out root = wire_begin(out);
    wire_put_bool(&root, "local", true);
    record_write(&record, &root, "self");
    struct wire_out members = wire_put_array(&root, "members");
    struct wire_out entry = wire_put_map(&members, NULL);
    record.member.id.bytes[0]++;
    record_write(&record, &entry, "record");
}

static void on_member(void *context, const struct member *member)
{
    assert(member->state <= MEMBER_LEFT && member->vitals.slots <= LIMIT_SLOTS);
    fuzz_check_printable(member->vitals.name);
}

static bool run_roster(const wire_value *map, struct buf *again)
{
    struct guest guest = {.room = &(struct room){.callbacks.member_changed = on_member}};
    hosts_read(&guest, map, &fuzz_address);
    hosts_doubt(&guest, 0);
    hosts_tick(&guest);
    free(guest.hosts.items);
    return guest.hosts.count;
}

/* Each kind of request, with the fields of all. */
static void seed_visits(struct buf *out)
{
    for (unsigned type = CACHE_LOOK; type <= CACHE_CHUNK; type++) {
        if (type > CACHE_OFFER && type < CACHE_CHUNK)
            continue;
        struct buf message = {0};
        struct wire_out root = wire_begin_message(&message, type);
        wire_put_uint(&root, "n", 1);
        wire_put_bytes(&root, "key", span_of(&key, sizeof key));
        wire_put_bytes(&root, "id", span_of(&key, sizeof key));
        wire_put_bool(&root, "claim", true);
        wire_put_text(&root, "tags", "0123456789abcdef");
        wire_put_uint(&root, "size", 9);
        wire_put_text(&root, "data", "part");
        frame_append(out, buf_span(&message));
        buf_free(&message);
    }
}

static int refuse_to_dial(void *context, const struct address *to, const struct mesh_key **with,
                          struct err *err)
{
    return err_set(err, "there is no network");
}

/* Each message comes on a connection of its own, from a member whose id is all zeros. */
static bool run_visits(struct span input, struct buf *again)
{
    static const struct identity identity = {.id = {{1}}};
    static const struct channel_credentials credentials = {&key, &identity, "pc",
                                                           .dial = refuse_to_dial};
    uv_loop_t loop;
    struct wire_doc doc;
    struct span message;
    int count = 0;
    uv_loop_init(&loop);
    struct exchange *exchange = exchange_open(&loop, &credentials, fuzz_folder());
    exchange_allow(exchange, true, true);
    exchange_member_changed(exchange, &(struct member){.address = address_of_tunnel(1)});
    for (; count < 8 && frame_take(&input, LIMIT_FRAME, &message, NULL) > 0 &&
           !wire_parse(&doc, message, NULL);
         count++) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends))
            abort();
        close(ends[1]);
        exchange_serve(exchange, channel_accept(&loop, ends[0], &credentials), &doc.root);
        wire_doc_free(&doc);
    }
    exchange_close(exchange);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert(!uv_loop_close(&loop));
    return count;
}

const struct parser fuzz_peers[] = {
    {"seek", run_door, .seed = seed_seek},
    {"notice", run_door, .seed = seed_notice},
    {"roster", .run_map = run_roster, .seed = seed_roster},
    {"visits", run_visits, .seed = seed_visits},
    {0},
};
