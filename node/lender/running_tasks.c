/* What `mesh top` is told of the tasks that run here. */
#include "node/lender/state.h"

void lending_write_lanes(const struct lending *lending, const struct node_id *asker,
                         struct wire_out *lanes)
{
    for (size_t i = 0; i < lending->holds.count && lanes->count < LIMIT_SLOTS; i++) {
        const struct hold *hold = lending->holds.items[i];
        const struct channel_peer *origin = channel_peer(hold->borrower->channel);
        if (!hold->worker)
            continue;
        struct wire_out lane = wire_put_map(lanes, NULL);
        wire_put_text(&lane, "origin", origin->name);
        wire_put_uint(&lane, "ms", uv_now(lending->loop) - hold->started_at);
        if (asker && node_id_equal(asker, &origin->id))
            wire_put_uint(&lane, "lease", hold->lease);
    }
}
