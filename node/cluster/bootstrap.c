/* The key that a node starts with: from a code, a key file, its last run, or none yet. */
#include <string.h>
#include <time.h>

#include "base/log.h"
#include "node/cluster/guest.h"

static bool same_key(const struct mesh_key *a, const struct mesh_key *b)
{
    return !sodium_memcmp(a, b, sizeof *a);
}

static int read_given(struct join_code *given, const struct room_options *options, struct err *err)
{
    struct mesh_key from_file;
    if (options->join_code && join_code_read(given, options->join_code, err))
        return -1;
    if (!options->key_file)
        return 0;
    int status = key_file_read(&from_file, options->key_file, err);
    if (!status && options->join_code && !same_key(&from_file, &given->key))
        status = err_set(err, "the join code and the key file are for different meshes; give one");
    if (!status)
        given->key = from_file;
    sodium_memzero(&from_file, sizeof from_file);
    return status;
}

static void take_given(struct membership *membership, bool stored, const struct join_code *given)
{
    if (stored && !same_key(&membership->key, &given->key)) {
        log_info("leaving the stored mesh for the one that was named");
        *membership = (struct membership){0};
    }
    membership->key = given->key;
    membership->charter.has_had_door |= given->has_had_door;
    membership->charter.settled = true; /* the user chose this mesh and no other */
    for (size_t i = 0; i < given->address_count; i++)
        membership_add_contact(membership, &given->addresses[i]);
}

static int enter(struct room *room, const struct room_options *options,
                 struct membership *membership, struct join_code *given, struct err *err)
{
    bool is_given = options->join_code || options->key_file;
    int stored =
        read_given(given, options, err) ? -1 : membership_load(membership, room->state_dir, err);
    if (stored < 0)
        return -1;
    if (is_given)
        take_given(membership, stored, given);
    else if (!stored && options->is_private)
        mesh_key_generate(&membership->key);
    else if (!stored)
        return 0;
    if (options->is_private || options->key_file) {
        membership->is_private = membership->charter.settled = true;
        membership->charter.door_until = 0;
    }
    if ((is_given || options->is_private) && membership_save(membership, room->state_dir, err))
        return -1;
    if (guest_forget(room->state_dir, err))
        return -1;
    room_enter(room, membership);
    room->save_at = ROOM_NEVER;
    return 0;
}

int entry_choose(struct room *room, const struct room_options *options, struct err *err)
{
    struct membership membership = {0};
    struct join_code given = {0};
    int status = enter(room, options, &membership, &given, err);
    sodium_memzero(&membership, sizeof membership);
    sodium_memzero(&given, sizeof given);
    return status;
}

int entry_need_key(const struct room *room, const char *act, struct err *err)
{
    if (room->guest)
        return err_set(err, "this node is a guest, which only borrows; a member can %s", act);
    if (room->is_outpost)
        return err_set(err, "this node is explored, and only lends; a member can %s", act);
    if (!room->joined)
        return err_set(err,
                       "this PC is in no mesh yet; %s on a member, or start a "
                       "mesh of its own with `mesh down` and `mesh up --private`",
                       act);
    return 0;
}

/* Wipes `invitation`. */
static void write_invitation(struct room *room, struct join_code *invitation, struct buf *code)
{
    invitation->address_count =
        sockets_own_addresses(&room->sockets, invitation->addresses, JOIN_CODE_ADDRESSES);
    invitation->has_had_door = room_has_had_door(room);
    join_code_write(invitation, code);
    sodium_memzero(invitation, sizeof *invitation);
    /* A merge would void the code; but whoever has just opened the door is asking for one. */
    if (!door_is_open(room) || room->door.asked_serial != room->membership.charter.door_serial)
        room_note_task(room);
}

int room_invite(struct room *room, struct buf *code, struct err *err)
{
    if (entry_need_key(room, "run `mesh invite`", err))
        return -1;
    struct join_code invitation = {.key = room->membership.key};
    write_invitation(room, &invitation, code);
    return 0;
}

int room_invite_guest(struct room *room, const char *name, uint32_t seconds, struct buf *code,
                      struct err *err)
{
    if (entry_need_key(room, "run `mesh invite`", err))
        return -1;
    if (!ticket_name_is_valid(name))
        return err_set(err, "a guest's name is 1 to %d bytes of printable text", LIMIT_NAME - 1);
    struct join_code invitation = {.is_guest = true};
    ticket_issue(&invitation.ticket, &room->membership.key, name,
                 ticket_expiry((uint64_t)time(NULL), seconds));
    write_invitation(room, &invitation, code);
    return 0;
}

int room_check_join_code(const char *code, struct err *err)
{
    struct join_code parsed;
    int status = join_code_read(&parsed, code, err);
    sodium_memzero(&parsed, sizeof parsed);
    return status;
}

void room_generate_key_text(struct buf *out)
{
    struct mesh_key key;
    mesh_key_generate(&key);
    key_text_write(&key, out);
    buf_append(out, "\n", 1);
    sodium_memzero(&key, sizeof key);
}

int room_forget(const char *state_dir, struct err *err)
{
    return guest_forget(state_dir, err) ? -1 : membership_delete(state_dir, err);
}
