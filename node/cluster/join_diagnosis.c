/* Why a node is alone or outside, and what to do about it. */
#include "node/cluster/state.h"

#define FRESH_MS 60000
#define ALONE_AFTER_MS 2000

static bool is_fresh(const struct sighting *sighting, uint64_t now)
{
    return sighting->at && now < sighting->at + FRESH_MS;
}

/* Sticks to one address while that keeps turning up: the advice is logged whenever it changes. */
void advice_note(struct sighting *sighting, uint64_t now, const struct address *where)
{
    if (!sighting->at || now >= sighting->at + FRESH_MS / 2 ||
        address_equal(where, &sighting->where)) {
        sighting->at = now;
        sighting->where = *where;
    }
}

static void write_shut_mesh(const struct room *room, char *out, size_t capacity)
{
    char where[ADDRESS_TEXT_SIZE];
    address_to_text(&room->shut_mesh.where, where);
    text_format(out, capacity,
                "found a mesh at %s, but its door is shut. On a member, run `mesh invite --open` "
                "and this PC joins by itself; or run `mesh invite` there and `mesh up CODE` here. "
                "`mesh up --private` starts a separate mesh",
                where);
}

static void write_other_version(const struct room *room, char *out, size_t capacity)
{
    char where[ADDRESS_TEXT_SIZE];
    address_to_text(&room->other_version.where, where);
    text_format(out, capacity,
                "refused the node at %s: it speaks protocol version %u and this one %d. Upgrade "
                "mesh on %s PC",
                where, room->version_seen, PROTOCOL_VERSION,
                room->version_seen > PROTOCOL_VERSION ? "this" : "that");
}

static void write_other_mesh(const struct room *room, char *out, size_t capacity)
{
    char where[ADDRESS_TEXT_SIZE];
    address_to_text(&room->other_mesh.where, where);
    text_format(out, capacity,
                "the mesh at %s has another key. To join it, run `mesh invite` there and "
                "`mesh up CODE` here",
                where);
}

static void write_alone(const struct room *room, uint64_t now, char *out, size_t capacity)
{
    const struct sockets *sockets = &room->sockets;
    if (!links_have_lan(&sockets->links) && !sockets->only_loopback)
        text_copy(out, capacity, "this PC is on no local network; peers are looked for once it is");
    else if (now < room->membership.charter.door_until)
        text_copy(out, capacity, "no other PC yet: run `mesh up` on them while the door is open");
    else
        text_format(out, capacity,
                    "no other member answers, and %s. To add a PC, run `mesh invite` here and "
                    "`mesh up CODE` there; members need UDP and TCP port %u open",
                    door_has_only_wireless(room) ? "on Wi-Fi no door is used unasked"
                                                 : "the door is shut",
                    sockets->port);
}

bool advice_write(const struct room *room, char *out, size_t capacity)
{
    uint64_t now = room_clock();
    bool is_alone = !room->swim || !swim_live_count(room->swim);
    out[0] = '\0';
    if (room->key_is_retired)
        text_copy(out, capacity,
                  "the mesh has a new key, which this PC did not get. To rejoin, run `mesh invite` "
                  "on a member, then `mesh down` and `mesh up CODE` here");
    else if (!room->joined && is_fresh(&room->shut_mesh, now))
        write_shut_mesh(room, out, capacity);
    else if (is_fresh(&room->other_version, now))
        write_other_version(room, out, capacity);
    else if (!room->joined)
        text_copy(out, capacity, "looking for a mesh");
    else if (is_alone && is_fresh(&room->other_mesh, now) &&
             now >= room->started_at + ALONE_AFTER_MS)
        write_other_mesh(room, out, capacity);
    if (out[0] || !is_alone)
        return false;
    write_alone(room, now, out, capacity);
    return true;
}
