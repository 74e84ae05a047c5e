/* What `mesh top` is told of the tasks that run here. */
#include "node/lender/state.h"

void lender_write_running(const struct lender *lender, const struct node_id *asker,
                          struct wire_out *lanes)
{
    for (size_t i = 0; i < lender->leases.count && lanes->count < LIMIT_SLOTS; i++) {
        const struct lease *lease = lender->leases.items[i];
        const struct channel_peer *origin = channel_peer(lease->conn->channel);
        if (!lease->sandbox)
            continue;
        struct wire_out lane = wire_put_map(lanes, NULL);
        wire_put_text(&lane, "origin", origin->name);
        wire_put_uint(&lane, "ms", uv_now(lender->loop) - lease->started_at);
        if (asker && node_id_equal(asker, &origin->id))
            wire_put_uint(&lane, "lease", lease->id);
    }
}
