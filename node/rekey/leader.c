/* The leader's side of a round. */
#include <stdlib.h>

#include "base/log.h"
#include "node/cluster/retired_keys.h"
#include "node/control/server.h"
#include "node/io/send.h"
#include "node/proto/control.h"
#include "node/proto/peer.h"
#include "node/rekey/state.h"

static void hang_up(struct rekey_recipient *recipient)
{
    channel_close(recipient->channel);
    recipient->channel = NULL;
    if (recipient->state == RECIPIENT_ASKED || recipient->state == RECIPIENT_PLEDGED)
        recipient->state = RECIPIENT_ABSENT;
}

void rekey_end_round(struct rekey *rekey)
{
    for (size_t i = 0; i < rekey->recipient_count; i++)
        hang_up(&rekey->recipients[i]);
    channel_close(rekey->caller);
    free(rekey->recipients);
    rekey->caller = NULL;
    rekey->recipients = NULL;
    rekey->recipient_count = 0;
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
    rekey_end_round(rekey);
}

static size_t count(const struct rekey *rekey, enum recipient_state state)
{
    size_t total = 0;
    for (size_t i = 0; i < rekey->recipient_count; i++)
        total += rekey->recipients[i].state == state;
    return total;
}

static void conclude(struct rekey *rekey)
{
    log_info("made a new key: %zu other members took it, and %zu were excluded",
             count(rekey, RECIPIENT_DONE), count(rekey, RECIPIENT_EXCLUDED));
    if (rekey->caller) {
        struct buf reply = {0};
        struct wire_out out = wire_begin_message(&reply, CONTROL_OK);
        recipients_report(rekey, &out);
        control_reply(rekey->caller, &reply);
    }
    rekey->caller = NULL;
    rekey_end_round(rekey);
}

static void send_key(struct rekey_recipient *recipient, const struct mesh_key *key,
                     struct span without)
{
    struct buf message = {0};
    if (recipient->state == RECIPIENT_PLEDGED &&
        key_envelope_write(key, without, recipient->rekey->credentials->identity,
                           &channel_peer(recipient->channel)->public_key, &message)) {
        recipient->state = RECIPIENT_SENT;
        send_and_free(recipient->channel, &message);
    } else {
        hang_up(recipient);
    }
}

static int switch_key(struct rekey *rekey, struct err *err)
{
    struct mesh_key key;
    struct buf without = {0};
    VEC(struct address) contacts = {0};
    for (size_t i = 0; i < rekey->recipient_count; i++) {
        const struct rekey_recipient *recipient = &rekey->recipients[i];
        if (recipient->state == RECIPIENT_PLEDGED)
            VEC_PUSH(contacts, recipient->member.address);
        if (recipient->state == RECIPIENT_EXCLUDED &&
            without.size < LIMIT_BLOCKED * sizeof recipient->member.id)
            buf_append(&without, &recipient->member.id, sizeof recipient->member.id);
    }
    mesh_key_generate(&key);
    int status = cluster_replace_key(rekey->cluster, &key, contacts.items, contacts.count, err);
    for (size_t i = 0; !status && i < rekey->recipient_count; i++)
        send_key(&rekey->recipients[i], &key, buf_span(&without));
    if (!status)
        rekey_drop_results(rekey, buf_span(&without));
    sodium_memzero(&key, sizeof key);
    buf_free(&without);
    free(contacts.items);
    return status;
}

static bool awaits_answer(const struct rekey *rekey)
{
    for (size_t i = 0; i < rekey->recipient_count; i++)
        if (rekey->recipients[i].channel && rekey->recipients[i].state != RECIPIENT_PLEDGED)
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
    struct rekey_recipient *recipient = context;
    if (node_id_equal(&channel_peer(recipient->channel)->id, &recipient->member.id)) {
        send_empty(recipient->channel, PEER_REKEY_ASK);
        return;
    }
    hang_up(recipient);
    advance(recipient->rekey);
}

static void on_answer(void *context, const wire_value *message, struct span bytes)
{
    (void)bytes;
    struct rekey_recipient *recipient = context;
    uint64_t type = wire_type(message);
    if (type == PEER_REKEY_REFUSAL && recipient->state == RECIPIENT_ASKED) {
        struct err why = {0};
        span_to_text(WIRE_READ(peer_rekey_refusal, message).reason, why.text, sizeof why.text);
        err_wrap(&why, "%s refuses", recipient->member.status.name);
        give_up(recipient->rekey, &why);
        return;
    }
    if (type == PEER_REKEY_PLEDGE && recipient->state == RECIPIENT_ASKED) {
        recipient->state = RECIPIENT_PLEDGED;
    } else if (type == PEER_REKEY_DONE && recipient->state == RECIPIENT_SENT) {
        recipient->state = RECIPIENT_DONE;
        hang_up(recipient);
    }
    advance(recipient->rekey);
}

static void on_recipient_gone(void *context, const char *why)
{
    (void)why;
    struct rekey_recipient *recipient = context;
    recipient->channel = NULL;
    hang_up(recipient);
    advance(recipient->rekey);
}

/* Ctrl-C calls it off, unless it is too late. */
static void on_caller_gone(void *context, const char *why)
{
    (void)why;
    struct rekey *rekey = context;
    rekey->caller = NULL;
    if (!rekey->has_switched)
        rekey_end_round(rekey);
}

static void ask_recipients(struct rekey *rekey)
{
    static const struct channel_callbacks callbacks = {
        .opened = on_opened, .received = on_answer, .closed = on_recipient_gone};
    for (size_t i = 0; i < rekey->recipient_count; i++) {
        struct rekey_recipient *recipient = &rekey->recipients[i];
        if (recipient->state != RECIPIENT_ASKED)
            continue;
        recipient->channel =
            channel_connect(rekey->timer.loop, &recipient->member.address, rekey->credentials);
        channel_listen(recipient->channel, &callbacks, recipient);
    }
    uv_timer_start(&rekey->timer, end_step, REKEY_STEP_MS, 0);
    advance(rekey);
}

void rekey_lead(struct rekey *rekey, struct channel *caller, const wire_value *message)
{
    static const struct channel_callbacks callbacks = {.closed = on_caller_gone};
    struct control_rekey request = {0};
    struct err err = {.text = "too many nodes are named"};
    if (rekey_check_free(rekey, &err) || cluster_check_acquainted(rekey->cluster, &err)) {
        err_wrap(&err, "this PC cannot rekey");
        control_refuse(caller, err.text);
        return;
    }
    rekey->is_leading = true;
    rekey->caller = caller;
    channel_listen(caller, &callbacks, rekey);
    if (!WIRE_READ_INTO(control_rekey, message, &request) ||
        recipients_choose(rekey, &request.without, &err))
        give_up(rekey, &err);
    else
        ask_recipients(rekey);
    strings_free(&request.without);
}
