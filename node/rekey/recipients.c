#include <string.h>

#include "node/control/status.h"
#include "node/proto/control.h"
#include "node/rekey/state.h"

static bool goes_by(const struct node_id *id, const char *name, const char *word)
{
    char text[NODE_ID_TEXT_SIZE];
    node_id_to_text(id, text);
    return !strcmp(name, word) || !strcmp(text, word);
}

/* Earlier runs of the same PC, while they are remembered, are excluded with it. */
static int exclude(struct rekey *rekey, const char *word, struct err *err)
{
    const struct channel_credentials *self = rekey->credentials;
    bool is_self = goes_by(&self->identity->id, self->name, word);
    size_t found = 0, live = is_self;
    for (size_t i = 0; i < rekey->recipient_count; i++) {
        struct rekey_recipient *recipient = &rekey->recipients[i];
        if (goes_by(&recipient->member.id, recipient->member.status.name, word)) {
            recipient->state = RECIPIENT_EXCLUDED;
            found++;
            live += status_member_is_live(&recipient->member);
        }
    }
    if (live > 1)
        return err_set(err, "%zu nodes are called '%s'; give an id from `mesh status --json`", live,
                       word);
    if (is_self)
        return err_set(err, "'%s' is this PC; run the command on one that stays", word);
    if (!found)
        return err_set(err,
                       "no member is called '%s'; see `mesh status`. A PC that is switched off "
                       "is left out without being named",
                       word);
    return 0;
}

int recipients_choose(struct rekey *rekey, const struct strings *without, struct err *err)
{
    rekey->recipient_count = cluster_member_count(rekey->cluster);
    rekey->recipients = mem_new(rekey->recipient_count * sizeof *rekey->recipients);
    for (size_t i = 0; i < rekey->recipient_count; i++) {
        const struct member *member = cluster_member_at(rekey->cluster, i);
        rekey->recipients[i] = (struct rekey_recipient){
            rekey, *member, status_member_is_live(member) ? RECIPIENT_ASKED : RECIPIENT_ABSENT,
            NULL};
    }
    for (size_t i = 0; i < without->count; i++)
        if (exclude(rekey, without->items[i], err))
            return -1;
    return 0;
}

/* A PC that has restarted is listed under its old id too. */
static bool is_former_run(const struct rekey *rekey, const struct rekey_recipient *recipient)
{
    const struct member *old = &recipient->member;
    for (size_t i = 0; recipient->state == RECIPIENT_ABSENT && i < rekey->recipient_count; i++) {
        const struct rekey_recipient *other = &rekey->recipients[i];
        if (other->state == RECIPIENT_DONE &&
            !strcmp(other->member.status.name, old->status.name) &&
            address_equal(&other->member.address, &old->address))
            return true;
    }
    return false;
}

static void list(const struct rekey *rekey, enum recipient_state state, struct wire_out names)
{
    for (size_t i = 0; i < rekey->recipient_count; i++) {
        const struct rekey_recipient *recipient = &rekey->recipients[i];
        char address[ADDRESS_TEXT_SIZE], text[LIMIT_REASON];
        if (recipient->state != state || is_former_run(rekey, recipient))
            continue;
        address_to_text(&recipient->member.address, address);
        text_format(text, sizeof text, "%s (%s)", recipient->member.status.name, address);
        wire_put_text(&names, NULL, text);
    }
}

void recipients_report(const struct rekey *rekey, struct wire_out *reply)
{
    list(rekey, RECIPIENT_DONE, wire_put_array(reply, WIRE_KEY(control_rekey_reply, done)));
    list(rekey, RECIPIENT_EXCLUDED, wire_put_array(reply, WIRE_KEY(control_rekey_reply, excluded)));
    list(rekey, RECIPIENT_ABSENT, wire_put_array(reply, WIRE_KEY(control_rekey_reply, absent)));
    list(rekey, RECIPIENT_SENT, wire_put_array(reply, WIRE_KEY(control_rekey_reply, unconfirmed)));
}
