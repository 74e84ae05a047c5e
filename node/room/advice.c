/* Why a node is alone or outside, and what to do about it. */
#include "base/log.h"
#include "node/room/state.h"

#define FRESH_MS 60000
#define ALONE_AFTER_MS 2000

static bool is_fresh(const struct sighting *sighting, uint64_t now)
{
    return sighting->at && now < sighting->at + FRESH_MS;
}

/* True if it is news. */
static bool note(struct room *room, struct sighting *sighting, const struct address *where)
{
    bool is_news = !is_fresh(sighting, room->now);
    sighting->at = room->now;
    sighting->where = *where;
    return is_news;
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
                where, room->other_version.version, PROTOCOL_VERSION,
                room->other_version.version > PROTOCOL_VERSION ? "this" : "that");
}

void advice_note_shut_mesh(struct room *room, const struct address *where)
{
    char text[LIMIT_REASON];
    if (!note(room, &room->shut_mesh, where))
        return;
    write_shut_mesh(room, text, sizeof text);
    log_info("%s", text);
}

void advice_note_other_mesh(struct room *room, const struct address *where)
{
    note(room, &room->other_mesh, where);
}

void advice_note_version(struct room *room, const struct address *where, unsigned version)
{
    char text[LIMIT_REASON];
    room->other_version.version = version;
    if (!note(room, &room->other_version, where))
        return;
    write_other_version(room, text, sizeof text);
    log_info("%s", text);
}

static void write_alone(const struct room *room, uint64_t now, char *out, size_t capacity)
{
    char where[ADDRESS_TEXT_SIZE];
    const struct sockets *sockets = &room->sockets;
    address_to_text(&room->other_mesh.where, where);
    if (is_fresh(&room->other_mesh, now) && now >= room->started_at + ALONE_AFTER_MS)
        text_format(out, capacity,
                    "the mesh at %s has another key. To join it, run `mesh invite` there and "
                    "`mesh up CODE` here",
                    where);
    else if (!links_have_lan(&sockets->links) && !sockets->only_loopback)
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

void advice_write(const struct room *room, char *out, size_t capacity)
{
    uint64_t now = room_clock();
    out[0] = '\0';
    if (!room->joined && is_fresh(&room->shut_mesh, now))
        write_shut_mesh(room, out, capacity);
    else if (is_fresh(&room->other_version, now))
        write_other_version(room, out, capacity);
    else if (!room->joined)
        text_copy(out, capacity, "looking for a mesh");
    else if (!room->swim || !swim_live_count(room->swim))
        write_alone(room, now, out, capacity);
}
