#include "node/top/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "node/control/status.h"

static void read_printable(const wire_value *map, const char *key, char out[LIMIT_NAME])
{
    struct span text = wire_bytes(map, key);
    text_format(out, LIMIT_NAME, "%.*s", (int)MIN_OF(text.size, LIMIT_NAME),
                text.size ? (const char *)text.data : "");
    text_make_printable(out);
}

/* File names come from the watcher's own node alone. A lender gives only the lease. */
static struct snapshot_lane read_lane(const wire_value *map, const struct snapshot_pc *pc,
                                      const wire_value *own_leases)
{
    struct snapshot_lane lane = {.ms = wire_u32(map, "ms")};
    if (!wire_get(map, "origin")) {
        lane.use = pc->is_self ? LANE_YOURS : LANE_OWN;
        text_copy(lane.origin, sizeof lane.origin, pc->status.name);
        if (pc->is_self)
            read_printable(map, "file", lane.file);
        return lane;
    }
    lane.use = wire_get(map, "lease") ? LANE_YOURS : LANE_LENT;
    read_printable(map, "origin", lane.origin);
    for (size_t i = 0; lane.use == LANE_YOURS && i < wire_count(own_leases); i++)
        if (wire_uint(wire_at(own_leases, i), "lease") == wire_uint(map, "lease"))
            read_printable(wire_at(own_leases, i), "file", lane.file);
    return lane;
}

static struct snapshot_pc read_pc(const struct stats_reply *reply, const wire_value *own_leases)
{
    const wire_value *answer = reply_answer(reply), *lanes = wire_get(answer, "lanes");
    struct snapshot_pc pc = {
        .status =
            answer ? status_read_member(wire_get(answer, "self")).status : reply->member.status,
        .is_self = reply->is_self,
        .is_missing = !answer,
        .in = wire_u32(answer, "in"),
        .out = wire_u32(answer, "out"),
        .lookups = wire_u32(answer, "lookups"),
        .hits = MIN_OF(wire_u32(answer, "hits"), wire_u32(answer, "lookups")),
    };
    text_copy(pc.status.name, sizeof pc.status.name, reply->member.status.name);
    pc.status.cpus = MIN_OF(pc.status.cpus, LIMIT_SLOTS);
    pc.status.slots = MIN_OF(pc.status.slots, LIMIT_SLOTS);
    for (size_t i = 0; i < wire_count(lanes) && i < LIMIT_SLOTS; i++)
        VEC_PUSH(pc.lanes, read_lane(wire_at(lanes, i), &pc, own_leases));
    return pc;
}

/* A user's node and the system service that it is a guest of share one PC's cores. */
static void fold_guest_into_service(struct snapshot *snapshot)
{
    struct snapshot_pc *pcs = snapshot->pcs.items, *guest = NULL, *service = NULL;
    for (size_t i = 0; i < snapshot->pcs.count; i++)
        if (pcs[i].is_self)
            guest = &pcs[i];
    for (size_t i = 0; guest && i < snapshot->pcs.count; i++)
        if (!pcs[i].is_self && !pcs[i].is_missing &&
            !strcmp(pcs[i].status.name, guest->status.name))
            service = &pcs[i];
    if (!service)
        return;
    service->is_self = true;
    service->status.queued += guest->status.queued;
    for (size_t i = 0; i < guest->lanes.count; i++)
        VEC_PUSH(service->lanes, guest->lanes.items[i]);
    free(guest->lanes.items);
    memmove(guest, guest + 1, (--snapshot->pcs.count - (size_t)(guest - pcs)) * sizeof *guest);
}

void snapshot_read(struct snapshot *snapshot, const struct stats_replies *replies)
{
    const wire_value *own = NULL;
    for (size_t i = 0; i < replies->all.count; i++)
        if (replies->all.items[i]->is_self)
            own = reply_answer(replies->all.items[i]);
    for (size_t i = 0; i < replies->all.count; i++)
        if (replies->all.items[i]->member.state != MEMBER_LEFT)
            VEC_PUSH(snapshot->pcs, read_pc(replies->all.items[i], wire_get(own, "leases")));
    if (wire_bool(own, "service_guest"))
        fold_guest_into_service(snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->pcs.count; i++)
        free(snapshot->pcs.items[i].lanes.items);
    free(snapshot->pcs.items);
    *snapshot = (struct snapshot){0};
}

static void append_lane(struct buf *out, const struct snapshot_lane *lane)
{
    buf_printf(out, "{\"origin\": ");
    text_append_json(out, lane->origin);
    buf_printf(out, ", \"ms\": %u, \"yours\": %s", lane->ms,
               lane->use == LANE_YOURS ? "true" : "false");
    if (lane->file[0]) {
        buf_printf(out, ", \"file\": ");
        text_append_json(out, lane->file);
    }
    buf_printf(out, "}");
}

static void append_pc(struct buf *out, const struct snapshot_pc *pc)
{
    static const char *const priorities[] = {"idle", "normal", "realtime"};
    const struct node_status *status = &pc->status;
    buf_printf(out, "{\"name\": ");
    text_append_json(out, status->name);
    buf_printf(out, ", \"self\": %s, \"owner\": \"%s\", \"priority\": \"%s\"",
               pc->is_self ? "true" : "false", status->owner_present ? "present" : "away",
               priorities[status->priority]);
    buf_printf(out, ", \"cpus\": %u, \"slots\": %u, \"queued\": %u, \"load\": %u.%02u",
               status->cpus, status->slots, status->queued, status->load_percent / 100,
               status->load_percent % 100);
    buf_printf(out, ", \"in_bytes_per_second\": %" PRIu64 ", \"out_bytes_per_second\": %" PRIu64,
               pc->in, pc->out);
    buf_printf(out, ", \"hits\": %" PRIu64 ", \"lookups\": %" PRIu64 ", \"lanes\": [", pc->hits,
               pc->lookups);
    for (size_t i = 0; i < pc->lanes.count; i++) {
        buf_printf(out, "%s", i ? ", " : "");
        append_lane(out, &pc->lanes.items[i]);
    }
    buf_printf(out, "]}");
}

void snapshot_format_json(const struct snapshot *snapshot, const struct stats_replies *replies,
                          struct buf *out)
{
    const char *comma = "";
    buf_printf(out, "{\"pcs\": [");
    for (size_t i = 0; i < snapshot->pcs.count; i++) {
        if (snapshot->pcs.items[i].is_missing)
            continue;
        buf_printf(out, "%s", comma);
        append_pc(out, &snapshot->pcs.items[i]);
        comma = ", ";
    }
    buf_printf(out, "], \"missing\": ");
    json_finish(replies_missing_json(replies), out);
    out->size--; /* its newline */
    buf_printf(out, "}\n");
}
