#include "node/cluster/reachability.h"

#include "node/cluster/state.h"
#include "node/io/tcp.h"

void reachability_write_request(const struct node_id *id, struct buf *out)
{
    datagram_begin(out, DATAGRAM_PLAIN);
    struct wire_out request = wire_begin_message(out, REACHABILITY_REQUEST);
    wire_put_bytes(&request, "id", span_of(id, sizeof *id));
}

static void hang_up(void *context, int fd)
{
    (void)fd;
    struct sockets *sockets = context;
    fd_watch_stop(&sockets->call_back);
}

static void call(struct sockets *sockets, const struct address *address)
{
    fd_watch_stop(&sockets->call_back);
    sockets->call_back = fd_watch_start(
        sockets->loop, tcp_connect(address, *sockets->only ? sockets->only : NULL, NULL), hang_up,
        sockets);
}

/* Anybody can ask, so only a member's own address is ever called, and seldom. */
void reachability_answer(struct cluster *cluster, const struct arrival *arrival,
                         const wire_value *request)
{
    struct node_id id;
    if (arrival->to_group || !wire_exact(request, "id", &id, sizeof id))
        return;
    for (size_t i = 0; i < cluster_member_count(cluster); i++) {
        const struct member *member = cluster_member_at(cluster, i);
        if (node_id_equal(&member->id, &id) && member->state <= MEMBER_SUSPECT &&
            rate_limit_take(&cluster->door.call_backs, cluster->now, 4, 1000))
            call(&cluster->sockets, &member->address);
    }
}
