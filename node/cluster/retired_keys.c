/* Members keep a mark of each key that they gave up, and show the marks to nodes whose datagrams
 * they cannot open. Only a holder of such a key can recognise its mark. */
#include "node/cluster/retired_keys.h"

#include <string.h>

#include "node/cluster/state.h"

#define ANSWERS_WANTED 4
#define ACQUAINTED_AFTER_MS 3000

static struct retired_key mark_of(const struct mesh_key *key)
{
    uint8_t derived[32];
    struct retired_key mark;
    mesh_key_derive(key, "retired key", span_of(NULL, 0), derived);
    memcpy(&mark, derived, sizeof mark);
    return mark;
}

int room_check_rekey(const struct room *room, struct err *err)
{
    if (entry_need_key(room, "run `mesh rekey`", err))
        return -1;
    if (room->has_key_file)
        return err_set(err, "its key comes from a key file, which would bring the old key back. "
                            "Make a new file with `mesh keygen`, give it to the PCs that stay, "
                            "and restart their nodes");
    return 0;
}

int room_check_acquainted(const struct room *room, struct err *err)
{
    if (room_clock() < room->entered_at + ACQUAINTED_AFTER_MS)
        return err_set(err, ROOM_NOT_ACQUAINTED);
    return 0;
}

int room_succeed(struct room *room, const struct mesh_key *key, const struct address *contacts,
                 size_t contact_count, struct err *err)
{
    struct membership next = room->membership;
    next.key = *key;
    next.charter = (struct charter){.settled = true, .has_had_door = next.charter.has_had_door};
    memmove(next.retired + 1, next.retired, sizeof next.retired - sizeof next.retired[0]);
    next.retired[0] = mark_of(&room->membership.key);
    for (size_t i = 0; i < contact_count; i++)
        membership_add_contact(&next, &contacts[i]);
    int status = membership_save(&next, room->state_dir, err);
    if (!status) {
        room->now = room_clock();
        room->key_is_retired = false;
        room_enter(room, &next);
    }
    sodium_memzero(&next, sizeof next);
    return status;
}

void succession_tell(struct room *room, const struct arrival *arrival)
{
    const struct retired_key *marks = room->membership.retired;
    uint32_t members = (uint32_t)swim_live_count(room->swim) + 1;
    if (sodium_is_zero(marks->bytes, sizeof marks->bytes) ||
        (arrival->to_group && randombytes_uniform(members) >= ANSWERS_WANTED) ||
        !allowance_take(&room->retirements, room->now, 16, 250))
        return;
    struct buf datagram = {0};
    datagram_begin(&datagram, DATAGRAM_PLAIN);
    struct wire_out out = wire_begin_message(&datagram, DOOR_RETIRED);
    wire_put_bytes(&out, "marks", span_of(marks, sizeof room->membership.retired));
    sockets_send(&room->sockets, &arrival->from, buf_span(&datagram));
    buf_free(&datagram);
}

/* The node stays with those who share its key, but neither merges nor lets anybody in. */
void succession_hear(struct room *room, const wire_value *message)
{
    struct retired_key marks[MEMBERSHIP_RETIRED];
    if (!room->joined || room->key_is_retired || !wire_exact(message, "marks", marks, sizeof marks))
        return;
    struct retired_key own = mark_of(&room->membership.key);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        room->key_is_retired |= !memcmp(&marks[i], &own, sizeof own);
    if (!room->key_is_retired)
        return;
    room_note_task(room);
    door_decide(room, false, false);
}
