#include "node/top/snapshot.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "node/control/status.h"
#include "node/stats/protocol.h"

static void read_printable(struct span text, char out[LIMIT_NAME])
{
    text_format(out, LIMIT_NAME, "%.*s", (int)MIN_OF(text.size, LIMIT_NAME),
                text.size ? (const char *)text.data : "");
    text_make_printable(out);
}

/* File names come from the user's own node alone. A lender gives only the lease. */
static struct snapshot_lane read_lane(const wire_value *map, const struct snapshot_pc *pc,
                                      const wire_value *own_leases)
{
    struct stats_lane task = WIRE_READ(stats_lane, map);
    struct snapshot_lane lane = {.ms = task.ms};
    if (!task.origin.data) {
        lane.use = pc->is_self ? LANE_YOURS : LANE_OWN;
        text_copy(lane.origin, sizeof lane.origin, pc->status.name);
        if (pc->is_self)
            read_printable(task.file, lane.file);
        return lane;
    }
    lane.use = task.lease ? LANE_YOURS : LANE_LENT;
    read_printable(task.origin, lane.origin);
    for (size_t i = 0; task.lease && i < wire_count(own_leases); i++) {
        struct stats_lane granted = WIRE_READ(stats_lane, wire_at(own_leases, i));
        if (granted.lease == task.lease)
            read_printable(granted.file, lane.file);
    }
    return lane;
}

static struct snapshot_pc read_pc(const struct stats_reply *reply, const wire_value *own_leases)
{
    const wire_value *answer = reply_answer(reply);
    struct stats_activity activity = WIRE_READ(stats_activity, answer);
    const wire_value *lanes = activity.lanes;
    /* Bounded, so that a peer's figures cannot overflow the sums. */
    struct snapshot_pc pc = {
        .status = answer ? status_read_member(activity.self).status : reply->member.status,
        .is_self = reply->is_self,
        .is_missing = !answer,
        .in = MIN_OF(activity.in, UINT32_MAX),
        .out = MIN_OF(activity.out, UINT32_MAX),
        .lookups = MIN_OF(activity.lookups, UINT32_MAX),
    };
    pc.hits = MIN_OF(activity.hits, pc.lookups);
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
    struct stats_activity own = {0};
    for (size_t i = 0; i < replies->all.count; i++)
        if (replies->all.items[i]->is_self)
            own = WIRE_READ(stats_activity, reply_answer(replies->all.items[i]));
    for (size_t i = 0; i < replies->all.count; i++)
        if (replies->all.items[i]->member.state != MEMBER_LEFT)
            VEC_PUSH(snapshot->pcs, read_pc(replies->all.items[i], own.leases));
    if (own.service_guest)
        fold_guest_into_service(snapshot);
}

void snapshot_free(struct snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->pcs.count; i++)
        free(snapshot->pcs.items[i].lanes.items);
    free(snapshot->pcs.items);
    *snapshot = (struct snapshot){0};
}

static json_t *pc_json(const struct snapshot_pc *pc)
{
    const struct node_status *status = &pc->status;
    json_t *json = json_object();
    json_put_text(json, "name", status->name);
    json_put_bool(json, "self", pc->is_self);
    json_put_text(json, "owner", owner_name(status));
    json_put_text(json, "priority", priority_name(status->priority));
    json_put_uint(json, "cpus", status->cpus);
    json_put_uint(json, "slots", status->slots);
    json_put_uint(json, "queued", status->queued);
    json_put_real(json, "load", status->load_percent / 100.0);
    json_put_uint(json, "in_bytes_per_second", pc->in);
    json_put_uint(json, "out_bytes_per_second", pc->out);
    json_put_uint(json, "hits", pc->hits);
    json_put_uint(json, "lookups", pc->lookups);
    json_t *lanes = json_put(json, "lanes", json_array());
    for (size_t i = 0; i < pc->lanes.count; i++) {
        const struct snapshot_lane *lane = &pc->lanes.items[i];
        json_t *task = json_put(lanes, NULL, json_object());
        json_put_text(task, "origin", lane->origin);
        json_put_uint(task, "ms", lane->ms);
        json_put_bool(task, "yours", lane->use == LANE_YOURS);
        if (lane->file[0])
            json_put_text(task, "file", lane->file);
    }
    return json;
}

void snapshot_format_json(const struct snapshot *snapshot, const struct stats_replies *replies,
                          struct buf *out)
{
    json_t *json = json_object(), *pcs = json_put(json, "pcs", json_array());
    for (size_t i = 0; i < snapshot->pcs.count; i++)
        if (!snapshot->pcs.items[i].is_missing)
            json_put(pcs, NULL, pc_json(&snapshot->pcs.items[i]));
    json_put(json, "missing", replies_missing_json(replies));
    json_finish(json, out);
}
