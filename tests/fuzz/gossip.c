/* Datagrams, and the gossip inside them. */
#include "base/frame.h"
#include "crypto/datagram.h"
#include "gossip/swim.h"
#include "gossip/update.h"
#include "tests/fuzz/fuzz.h"

static const struct node_id ids[] = {{{1}}, {{2}}};
static const struct node_status status = {.name = "pc", .arch = "x86_64", .cpus = 4, .slots = 3};
static const struct mesh_key key = {{1}};

static void seal(struct span payload, struct buf *out)
{
    struct sealer sealer = {0};
    sealer_set_key(&sealer, &key, &ids[1]);
    datagram_seal(&sealer, payload, out);
    sealer_free(&sealer);
}

static void seed_datagram(struct buf *out)
{
    struct buf sealed = {0};
    seal(span_of_text("payload"), &sealed);
    buf_append(out, sealed.data, sealed.size);
    buf_free(&sealed);
}

static bool run_datagram(struct span input, struct buf *again)
{
    struct sealer sealer = {0};
    struct datagram_header header;
    struct node_id sender;
    struct buf payload = {0};
    sealer_set_key(&sealer, &key, &ids[0]);
    datagram_read_header(input, &header);
    bool is_accepted = datagram_open(&sealer, input, &sender, &payload) == DATAGRAM_ACCEPTED;
    if (is_accepted) {
        assert(span_equal(buf_span(&payload), span_of_text("payload")));
        assert(datagram_open(&sealer, input, &sender, &payload) == DATAGRAM_REPLAYED);
    }
    buf_free(&payload);
    sealer_free(&sealer);
    return is_accepted;
}

static void seed_record(struct buf *out)
{
    struct wire_out root = wire_begin(out);
    member_update_write(
        &(struct member_update){{ids[1], fuzz_address, MEMBER_ALIVE, status}, 1, 2, 0}, &root, "r");
}

static bool run_record(const wire_value *map, struct buf *again)
{
    struct member_update update;
    if (!member_update_read(&update, wire_get(map, "r")))
        return false;
    fuzz_check_printable(update.member.status.name);
    fuzz_check_printable(update.member.status.arch);
    struct wire_out root = wire_begin(again);
    member_update_write(&update, &root, "r");
    return true;
}

/* What the second of two nodes says to the first as they meet. */
static void seed_talk(struct buf *out)
{
    struct cluster_state states[2] = {{0}, {.settled = true, .networks = {7}, .network_count = 1}};
    struct swim *nodes[2];
    struct buf hello = {0};
    for (size_t i = 0; i < 2; i++)
        nodes[i] = swim_new(&ids[i], &status, &states[i], 1000, i + 1);
    cluster_state_decide_door(&states[1], 60000, 5);
    swim_write_hello(&hello, true);
    frame_append(out, buf_span(&hello));
    swim_receive(nodes[0], 1000, &ids[1], &fuzz_address, buf_span(&hello));
    for (uint64_t turn = 0; turn < 12; turn++) {
        uint64_t now = 1000 + 100 * turn, from = turn % 2;
        swim_tick(nodes[from], now);
        for (struct swim_action action; swim_next_action(nodes[from], &action);) {
            if (action.kind != SWIM_SEND)
                continue;
            if (from)
                frame_append(out, action.message);
            swim_receive(nodes[!from], now, &ids[from], &fuzz_address, action.message);
        }
    }
    buf_free(&hello);
    swim_free(nodes[0]);
    swim_free(nodes[1]);
}

static void take_actions(struct swim *swim)
{
    for (struct swim_action action; swim_next_action(swim, &action);)
        assert(action.kind != SWIM_SEND || action.message.size <= DATAGRAM_PAYLOAD);
}

static bool run_talk(struct span input, struct buf *again)
{
    struct cluster_state cluster_state = {0};
    uint64_t now = 1000;
    struct swim *swim = swim_new(&ids[0], &status, &cluster_state, now, 1);
    for (struct span message; frame_take(&input, DATAGRAM_PAYLOAD, &message, NULL) > 0;) {
        swim_receive(swim, now, &ids[1], &fuzz_address, message);
        swim_tick(swim, now += 200);
        take_actions(swim);
    }
    bool has_met = swim_member_count(swim);
    for (int i = 0; i < 12; i++) {
        swim_tick(swim, now = MAX_OF(now, MIN_OF(swim_wake_at(swim), now + 60000)));
        take_actions(swim);
    }
    assert(swim_live_count(swim) <= swim_member_count(swim));
    assert(cluster_state.network_count <= CLUSTER_STATE_NETWORKS);
    swim_leave(swim, now);
    take_actions(swim);
    swim_free(swim);
    return has_met;
}

const struct parser fuzz_gossip[] = {
    {"datagram", run_datagram, .seed = seed_datagram},
    {"record", .run_map = run_record, .seed = seed_record},
    {"talk", run_talk, .seed = seed_talk},
    {0},
};
