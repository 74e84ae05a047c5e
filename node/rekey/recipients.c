#include <string.h>

#include "node/control/status.h"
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
    for (size_t i = 0; i < rekey->heir_count; i++) {
        struct heir *heir = &rekey->heirs[i];
        if (goes_by(&heir->member.id, heir->member.vitals.name, word)) {
            heir->state = HEIR_EXCLUDED;
            found++;
            live += report_counts_on(&heir->member);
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

int heirs_choose(struct rekey *rekey, const struct strings *without, struct err *err)
{
    rekey->heir_count = room_member_count(rekey->room);
    rekey->heirs = mem_new(rekey->heir_count * sizeof *rekey->heirs);
    for (size_t i = 0; i < rekey->heir_count; i++) {
        const struct member *member = room_member_at(rekey->room, i);
        rekey->heirs[i] = (struct heir){rekey, *member,
                                        report_counts_on(member) ? HEIR_ASKED : HEIR_ABSENT, NULL};
    }
    for (size_t i = 0; i < without->count; i++)
        if (exclude(rekey, without->items[i], err))
            return -1;
    return 0;
}

/* A PC that has restarted is listed under its old id too. */
static bool is_former_run(const struct rekey *rekey, const struct heir *heir)
{
    const struct member *old = &heir->member;
    for (size_t i = 0; heir->state == HEIR_ABSENT && i < rekey->heir_count; i++) {
        const struct heir *other = &rekey->heirs[i];
        if (other->state == HEIR_DONE && !strcmp(other->member.vitals.name, old->vitals.name) &&
            address_equal(&other->member.address, &old->address))
            return true;
    }
    return false;
}

static void list(const struct rekey *rekey, enum heir_state state, struct wire_out names)
{
    for (size_t i = 0; i < rekey->heir_count; i++) {
        const struct heir *heir = &rekey->heirs[i];
        char address[ADDRESS_TEXT_SIZE], text[LIMIT_REASON];
        if (heir->state != state || is_former_run(rekey, heir))
            continue;
        address_to_text(&heir->member.address, address);
        text_format(text, sizeof text, "%s (%s)", heir->member.vitals.name, address);
        wire_put_text(&names, NULL, text);
    }
}

void heirs_report(const struct rekey *rekey, struct wire_out *reply)
{
    list(rekey, HEIR_DONE, wire_put_array(reply, "done"));
    list(rekey, HEIR_EXCLUDED, wire_put_array(reply, "excluded"));
    list(rekey, HEIR_ABSENT, wire_put_array(reply, "absent"));
    list(rekey, HEIR_SENT, wire_put_array(reply, "unconfirmed"));
}
