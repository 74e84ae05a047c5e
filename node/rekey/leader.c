/* The leader's side of a round. */
#include <stdlib.h>

#include "base/log.h"
#include "node/proto/control.h"
#include "node/control/server.h"
#include "node/proto/peer.h"
#include "node/rekey/state.h"
#include "node/cluster/retired_keys.h"
#include "node/io/send.h"

static void hang_up(struct heir *heir)
{
    if (heir->channel)
        channel_close(heir->channel);
    heir->channel = NULL;
    if (heir->state == HEIR_ASKED || heir->state == HEIR_PLEDGED)
        heir->state = HEIR_ABSENT;
}

void round_end(struct rekey *rekey)
{
    for (size_t i = 0; i < rekey->heir_count; i++)
        hang_up(&rekey->heirs[i]);
    if (rekey->caller)
        channel_close(rekey->caller);
    free(rekey->heirs);
    rekey->caller = NULL;
    rekey->heirs = NULL;
    rekey->heir_count = 0;
    rekey->is_leading = rekey->has_switched = false;
    uv_timer_stop(&rekey->timer);
}

static void give_up(struct rekey *rekey, struct err *why)
{
    err_wrap(why, "the key is unchanged");
    text_make_printable(why->text);
    if (rekey->caller)
        control_refuse(rekey->caller, why->text);
    rekey->caller = NULL;
    round_end(rekey);
}

static size_t count(const struct rekey *rekey, enum heir_state state)
{
    size_t total = 0;
    for (size_t i = 0; i < rekey->heir_count; i++)
        total += rekey->heirs[i].state == state;
    return total;
}

static void conclude(struct rekey *rekey)
{
    log_info("made a new key: %zu other members took it, and %zu were excluded",
             count(rekey, HEIR_DONE), count(rekey, HEIR_EXCLUDED));
    if (rekey->caller) {
        struct buf reply = {0};
        struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
        heirs_report(rekey, &out);
        control_reply(rekey->caller, &reply);
    }
    rekey->caller = NULL;
    round_end(rekey);
}

static void send_key(struct heir *heir, const struct mesh_key *key, struct span without)
{
    struct buf message = {0};
    if (heir->state == HEIR_PLEDGED &&
        bequest_write(key, without, heir->rekey->credentials->identity,
                      &channel_peer(heir->channel)->public_key, &message)) {
        heir->state = HEIR_SENT;
        send_and_free(heir->channel, &message);
    } else {
        hang_up(heir);
    }
}

static int switch_key(struct rekey *rekey, struct err *err)
{
    struct mesh_key key;
    struct buf without = {0};
    VEC(struct address) contacts = {0};
    for (size_t i = 0; i < rekey->heir_count; i++) {
        const struct heir *heir = &rekey->heirs[i];
        if (heir->state == HEIR_PLEDGED)
            VEC_PUSH(contacts, heir->member.address);
        if (heir->state == HEIR_EXCLUDED && without.size < LIMIT_SHUNNED * sizeof heir->member.id)
            buf_append(&without, &heir->member.id, sizeof heir->member.id);
    }
    mesh_key_generate(&key);
    int status = room_succeed(rekey->room, &key, contacts.items, contacts.count, err);
    for (size_t i = 0; !status && i < rekey->heir_count; i++)
        send_key(&rekey->heirs[i], &key, buf_span(&without));
    if (!status)
        rekey_drop_results(rekey, buf_span(&without));
    sodium_memzero(&key, sizeof key);
    buf_free(&without);
    free(contacts.items);
    return status;
}

static bool awaits_answer(const struct rekey *rekey)
{
    for (size_t i = 0; i < rekey->heir_count; i++)
        if (rekey->heirs[i].channel && rekey->heirs[i].state != HEIR_PLEDGED)
            return true;
    return false;
}

/* Also when its time is up. */
static void end_step(uv_timer_t *timer)
{
    struct rekey *rekey = timer->data;
    struct err err;
    if (!rekey->has_switched && switch_key(rekey, &err)) {
        give_up(rekey, &err);
    } else if (rekey->has_switched || !awaits_answer(rekey)) {
        conclude(rekey);
    } else {
        rekey->has_switched = true;
        uv_timer_start(timer, end_step, REKEY_STEP_MS, 0);
    }
}

static void advance(struct rekey *rekey)
{
    if (!awaits_answer(rekey))
        end_step(&rekey->timer);
}

/* Whoever has the old key could answer at a member's address, but not with its identity. */
static void on_opened(void *context)
{
    struct heir *heir = context;
    if (node_id_equal(&channel_peer(heir->channel)->id, &heir->member.id)) {
        send_brief(heir->channel, PEER_REKEY_ASK, NULL, 0);
        return;
    }
    hang_up(heir);
    advance(heir->rekey);
}

static void on_answer(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct heir *heir = context;
    uint64_t type = wire_type(message);
    if (type == PEER_REKEY_REFUSAL && heir->state == HEIR_ASKED) {
        struct err why = {0};
        wire_text(message, "reason", why.text, sizeof why.text);
        err_wrap(&why, "%s refuses", heir->member.vitals.name);
        give_up(heir->rekey, &why);
        return;
    }
    if (type == PEER_REKEY_PLEDGE && heir->state == HEIR_ASKED) {
        heir->state = HEIR_PLEDGED;
    } else if (type == PEER_REKEY_DONE && heir->state == HEIR_SENT) {
        heir->state = HEIR_DONE;
        hang_up(heir);
    }
    advance(heir->rekey);
}

static void on_heir_gone(void *context, const char *why)
{
    (void)why;
    struct heir *heir = context;
    heir->channel = NULL;
    hang_up(heir);
    advance(heir->rekey);
}

/* Ctrl-C calls it off, unless it is too late. */
static void on_caller_gone(void *context, const char *why)
{
    (void)why;
    struct rekey *rekey = context;
    rekey->caller = NULL;
    if (!rekey->has_switched)
        round_end(rekey);
}

static void ask_heirs(struct rekey *rekey)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_answer, .closed = on_heir_gone};
    for (size_t i = 0; i < rekey->heir_count; i++) {
        struct heir *heir = &rekey->heirs[i];
        if (heir->state != HEIR_ASKED)
            continue;
        heir->channel =
            channel_connect(rekey->timer.loop, &heir->member.address, rekey->credentials);
        channel_listen(heir->channel, &callbacks, heir);
    }
    uv_timer_start(&rekey->timer, end_step, REKEY_STEP_MS, 0);
    advance(rekey);
}

void rekey_lead(struct rekey *rekey, struct channel *caller, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.closed = on_caller_gone};
    struct strings without = {0};
    struct err err = {.text = "too many nodes are named"};
    if (rekey_check_free(rekey, &err) || room_check_acquainted(rekey->room, &err)) {
        err_wrap(&err, "this PC cannot rekey");
        control_refuse(caller, err.text);
        return;
    }
    rekey->is_leading = true;
    rekey->caller = caller;
    channel_listen(caller, &callbacks, rekey);
    if (!wire_strings(message, "without", &without, LIMIT_SHUNNED) ||
        heirs_choose(rekey, &without, &err))
        give_up(rekey, &err);
    else
        ask_heirs(rekey);
    strings_free(&without);
}
