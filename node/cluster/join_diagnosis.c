/* Why a node is alone or outside, and what to do about it. */
#include "node/cluster/state.h"

#define FRESH_MS 60000
#define ALONE_AFTER_MS 2000

static bool is_fresh(const struct join_hint *hint, uint64_t now)
{
    return hint->at && now < hint->at + FRESH_MS;
}

/* Sticks to one address while that keeps turning up: the advice is logged whenever it changes. */
void join_diagnosis_note(struct join_hint *hint, uint64_t now, const struct address *where)
{
    if (!hint->at || now >= hint->at + FRESH_MS / 2 || address_equal(where, &hint->where)) {
        hint->at = now;
        hint->where = *where;
    }
}

static const char *address_of(const struct join_hint *hint, char text[ADDRESS_TEXT_SIZE])
{
    address_to_text(&hint->where, text);
    return text;
}

bool join_diagnosis_write(const struct cluster *cluster, char *out, size_t capacity)
{
    const struct sockets *sockets = &cluster->sockets;
    char where[ADDRESS_TEXT_SIZE];
    uint64_t now = cluster_clock();
    bool is_alone = !cluster->swim || !swim_live_count(cluster->swim);
    out[0] = '\0';
    if (cluster->key_is_retired)
        text_copy(out, capacity,
                  "the mesh has a new key, which this PC did not get. To rejoin, run `mesh invite` "
                  "on a member, then `mesh down` and `mesh up CODE` here");
    else if (!cluster->joined && is_fresh(&cluster->shut_mesh, now))
        text_format(
            out, capacity,
            "found a mesh at %s, but its door is shut. On a member, run `mesh invite --open` "
            "and this PC joins by itself; or run `mesh invite` there and `mesh up CODE` here. "
            "`mesh up --private` starts a separate mesh",
            address_of(&cluster->shut_mesh, where));
    else if (is_fresh(&cluster->other_version, now))
        text_format(
            out, capacity,
            "refused the node at %s: it speaks protocol version %u and this one %d. Upgrade "
            "mesh on %s PC",
            address_of(&cluster->other_version, where), cluster->version_seen, PROTOCOL_VERSION,
            cluster->version_seen > PROTOCOL_VERSION ? "this" : "that");
    else if (!cluster->joined)
        text_copy(out, capacity, "looking for a mesh");
    else if (is_alone && is_fresh(&cluster->other_mesh, now) &&
             now >= cluster->started_at + ALONE_AFTER_MS)
        text_format(out, capacity,
                    "the mesh at %s has another key. To join it, run `mesh invite` there and "
                    "`mesh up CODE` here",
                    address_of(&cluster->other_mesh, where));
    if (out[0] || !is_alone)
        return false;
    if (!interfaces_have_lan(&sockets->interfaces) && !sockets->only_loopback)
        text_copy(out, capacity, "this PC is on no local network; peers are looked for once it is");
    else if (now < cluster->saved.state.door_until)
        text_copy(out, capacity, "no other PC yet: run `mesh up` on them while the door is open");
    else
        text_format(out, capacity,
                    "no other member answers, and %s. To add a PC, run `mesh invite` here and "
                    "`mesh up CODE` there; members need UDP and TCP port %u open",
                    door_has_only_wireless(cluster) ? "on Wi-Fi no door is used unasked"
                                                    : "the door is shut",
                    sockets->port);
    return true;
}
