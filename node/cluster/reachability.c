#include "node/cluster/reachability.h"

#include "node/io/tcp.h"
#include "node/cluster/state.h"

void call_back_write(const struct node_id *id, struct buf *out)
{
    datagram_begin(out, DATAGRAM_PLAIN);
    struct wire_out request = wire_begin_message(out, CALL_BACK_REQUEST);
    wire_put_bytes(&request, "id", span_of(id, sizeof *id));
}

static void hang_up(void *context, int fd)
{
    (void)fd;
    struct sockets *sockets = context;
    watch_stop(&sockets->call_back);
}

static void call(struct sockets *sockets, const struct address *address)
{
    watch_stop(&sockets->call_back);
    sockets->call_back = watch_start(
        sockets->loop, tcp_connect(address, *sockets->only ? sockets->only : NULL, NULL), hang_up,
        sockets);
}

/* Anybody can ask, so only a member's own address is ever called, and seldom. */
void call_back_answer(struct room *room, const struct arrival *arrival, const wire_value *request)
{
    struct node_id id;
    if (arrival->to_group || !wire_exact(request, "id", &id, sizeof id))
        return;
    for (size_t i = 0; i < room_member_count(room); i++) {
        const struct member *member = room_member_at(room, i);
        if (node_id_equal(&member->id, &id) && member->state <= MEMBER_SUSPECT &&
            allowance_take(&room->door.call_backs, room->now, 4, 1000))
            call(&room->sockets, &member->address);
    }
}
