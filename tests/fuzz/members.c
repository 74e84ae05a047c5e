/* The other connections of a node: for a new key, for `mesh top` and `mesh stats`, for a guest's
 * member list, and to explored nodes. */
#include "gossip/update.h"
#include "node/proto/control.h"
#include "node/explore/launcher.h"
#include "node/explore/protocol.h"
#include "node/stats/protocol.h"
#include "node/proto/peer.h"
#include "node/rekey/state.h"
#include "tests/fuzz/fake_node.h"

static bool play_until(struct span input, unsigned type)
{
    stage_play(input, (struct scene_hooks){0});
    return switchboard_has_sent(type);
}

static void seed_heir(struct buf *out)
{
    seed_step(out, STEP_CALL, 0, 0, PEER_REKEY_ASK);
    seed_step(out, STEP_CALL, 0, 1, PEER_REKEY_ASK);
    seed_step(out, STEP_SAY, PEER_REKEY_PLEDGE, 0, 0);
    bequest_write(&(struct mesh_key){{9}}, span_of(&fuzz_identity(1)->id, sizeof(struct node_id)),
                  fuzz_identity(0), &fuzz_identity(FUZZ_PEERS)->public_key, out);
    seed_step(out, STEP_WAIT, 0, 1, 0);
}

static bool run_heir(struct span input, struct buf *again)
{
    return play_until(input, PEER_REKEY_DONE);
}

/* One round is refused, and the next leaves a member out. */
static void seed_leader(struct buf *out)
{
    char id[NODE_ID_TEXT_SIZE];
    node_id_to_text(&fuzz_identity(1)->id, id);
    seed_step(out, STEP_ACT, 0, 0, CONTROL_REKEY);
    struct wire_out message = seed_step(out, STEP_SAY, 0, 1, PEER_REKEY_REFUSAL);
    wire_put_text(&message, "reason", "it is busy");
    message = seed_step(out, STEP_ACT, 0, 0, CONTROL_REKEY);
    struct wire_out without = wire_put_array(&message, "without");
    wire_put_text(&without, NULL, id);
    seed_step(out, STEP_SAY, 0, 1, PEER_REKEY_PLEDGE);
    seed_step(out, STEP_WAIT, 0, 1, 0);
    seed_step(out, STEP_SAY, PEER_REKEY_KEY, 0, PEER_REKEY_DONE);
}

static bool run_leader(struct span input, struct buf *again)
{
    return play_until(input, CONTROL_OK) && switchboard_has_sent(PEER_REKEY_KEY);
}

static void seed_inquiries(struct buf *out)
{
    for (unsigned round = 0; round < 2; round++) {
        struct wire_out message = seed_step(out, STEP_CALL, 0, 2 * round, INQUIRY_STATS + round);
        wire_put_uint(&message, "seconds", 60);
        message = seed_step(out, STEP_ACT, 0, 0, CONTROL_STATS + round);
        wire_put_uint(&message, "wait_ms", 700);
        message = seed_step(out, STEP_SAY, INQUIRY_STATS, 0, INQUIRY_ANSWER);
        wire_put_uint(&message, "id", round + 1);
    }
    seed_step(out, STEP_CALL, 0, FUZZ_PEERS, PEER_ROSTER);
    seed_step(out, STEP_HANG_UP, INQUIRY_STATS, 1, 0);
    seed_step(out, STEP_WAIT, 0, 40, 0);
}

static bool run_inquiries(struct span input, struct buf *again)
{
    return play_until(input, CONTROL_OK) && switchboard_has_sent(INQUIRY_ANSWER) &&
           switchboard_has_sent(PEER_ROSTER);
}

static void seed_vitals(struct buf *out, unsigned sent, unsigned nth)
{
    struct wire_out message = seed_step(out, STEP_SAY, sent, nth, TETHER_VITALS);
    record_write(&(struct record){.member = {{{7}}, .vitals = {"far", .slots = 2}}}, &message,
                 "self");
    wire_put_text(&message, "obstacle", "");
    wire_put_text(&message, "not_lending", "it is paused");
}

static void seed_outpost(struct buf *out)
{
    struct wire_out message = seed_step(out, STEP_ACT, 0, 0, CONTROL_EXPLORE);
    wire_put_text(&message, "engine", "ssh");
    wire_put_text(&message, "host", "far");
    message = seed_step(out, STEP_SAY, CONTROL_OK, 0, CONTROL_EXPLORE_NOTE);
    wire_put_text(&message, "job", "17");
    wire_put_bool(&message, "failed", false);
    seed_vitals(out, CONTROL_OK, 0);
    seed_step(out, STEP_ACT, 0, 0, CONTROL_TOP);
    message = seed_step(out, STEP_SAY, TETHER_BEAT, 0, TETHER_DATA);
    wire_put_uint(&message, "stream", 1);
    wire_put_text(&message, "data", "words");
    seed_step(out, STEP_WAIT, 0, 120, 0);
    seed_step(out, STEP_ACT, 0, 0, CONTROL_RELEASE);
}

static bool run_outpost(struct span input, struct buf *again)
{
    return play_until(input, TETHER_OPEN) && switchboard_has_sent(TETHER_LEAVE);
}

static void seed_escort(struct buf *out)
{
    seed_vitals(out, 0, 1);
    seed_step(out, STEP_SAY, 0, 0, TETHER_BEAT);
}

static void close_handle(uv_handle_t *handle, void *context)
{
    uv_close(handle, NULL);
}

/* Line 0 leads to the node, and line 1 to the outpost. */
static bool run_escort(struct span input, struct buf *again)
{
    struct escort escort = {.news_fd = -1, .node_fd = -1};
    switchboard_open();
    escort_open_loop(&escort);
    escort_take_far(&escort, channel_adopt(&escort.loop, -1, 0));
    switchboard_play(input, &(struct scene_hooks){0});
    if (escort.near)
        channel_close(escort.near);
    if (escort.far)
        channel_close(escort.far);
    uv_walk(&escort.loop, close_handle, NULL);
    while (uv_run(&escort.loop, UV_RUN_NOWAIT))
        continue;
    assert(!uv_loop_close(&escort.loop));
    switchboard_close();
    return escort.is_up;
}

static bool run_cause(struct span input, struct buf *again)
{
    char *output = fuzz_text(input), cause[LIMIT_REASON];
    escort_find_cause(output, cause);
    free(output);
    return cause[0];
}

const struct parser fuzz_members[] = {
    {"heir", run_heir, .seed = seed_heir},
    {"leader", run_leader, .seed = seed_leader},
    {"inquiries", run_inquiries, .seed = seed_inquiries},
    {"outpost", run_outpost, .seed = seed_outpost},
    {"escort", run_escort, .seed = seed_escort},
    {"cause", run_cause, .sample = "Welcome\r\n" FAR_ENDED "\n" FAR_ERROR "no folder\n"},
    {0},
};
