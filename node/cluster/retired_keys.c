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

int cluster_check_rekey(const struct cluster *cluster, struct err *err)
{
    if (cluster_need_key(cluster, "run `mesh rekey`", err))
        return -1;
    if (cluster->has_key_file)
        return err_set(err, "its key comes from a key file, which would bring the old key back. "
                            "Make a new file with `mesh keygen`, give it to the PCs that stay, "
                            "and restart their nodes");
    return 0;
}

int cluster_check_acquainted(const struct cluster *cluster, struct err *err)
{
    if (cluster_clock() < cluster->entered_at + ACQUAINTED_AFTER_MS)
        return err_set(err, CLUSTER_NOT_ACQUAINTED);
    return 0;
}

int cluster_replace_key(struct cluster *cluster, const struct mesh_key *key,
                        const struct address *contacts, size_t contact_count, struct err *err)
{
    struct saved_state next = cluster->saved;
    next.key = *key;
    next.state = (struct cluster_state){.settled = true, .has_had_door = next.state.has_had_door};
    memmove(next.retired + 1, next.retired, sizeof next.retired - sizeof next.retired[0]);
    next.retired[0] = mark_of(&cluster->saved.key);
    for (size_t i = 0; i < contact_count; i++)
        saved_state_add_contact(&next, &contacts[i]);
    int status = saved_state_save(&next, cluster->state_dir, err);
    if (!status) {
        cluster->now = cluster_clock();
        cluster->key_is_retired = false;
        cluster_enter(cluster, &next);
    }
    sodium_memzero(&next, sizeof next);
    return status;
}

void retired_keys_tell(struct cluster *cluster, const struct arrival *arrival)
{
    const struct retired_key *marks = cluster->saved.retired;
    uint32_t members = (uint32_t)swim_live_count(cluster->swim) + 1;
    if (sodium_is_zero(marks->bytes, sizeof marks->bytes) ||
        (arrival->to_group && randombytes_uniform(members) >= ANSWERS_WANTED) ||
        !rate_limit_take(&cluster->retirements, cluster->now, 16, 250))
        return;
    struct buf datagram = {0};
    datagram_begin(&datagram, DATAGRAM_PLAIN);
    WIRE_BEGIN(&datagram, door_retired, .marks = span_of(marks, sizeof cluster->saved.retired));
    sockets_send(&cluster->sockets, &arrival->from, buf_span(&datagram));
    buf_free(&datagram);
}

/* The node stays with those who share its key, but neither merges nor lets anybody in. */
void retired_keys_hear(struct cluster *cluster, const wire_value *message)
{
    struct retired_key marks[SAVED_RETIRED];
    if (!cluster->joined || cluster->key_is_retired ||
        !span_to_bytes(WIRE_READ(door_retired, message).marks, marks, sizeof marks))
        return;
    struct retired_key own = mark_of(&cluster->saved.key);
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        cluster->key_is_retired |= !memcmp(&marks[i], &own, sizeof own);
    if (!cluster->key_is_retired)
        return;
    cluster_note_task(cluster);
    door_decide(cluster, false, false);
}
