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
static struct lane read_lane(const wire_value *map, const struct scene_pc *pc,
                             const wire_value *own_leases)
{
    struct lane lane = {.ms = wire_u32(map, "ms")};
    if (!wire_get(map, "origin")) {
        lane.use = pc->is_self ? LANE_YOURS : LANE_OWN;
        text_copy(lane.origin, sizeof lane.origin, pc->vitals.name);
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

static struct scene_pc read_pc(const struct reply *reply, const wire_value *own_leases)
{
    const wire_value *answer = reply_answer(reply), *lanes = wire_get(answer, "lanes");
    struct scene_pc pc = {
        .vitals =
            answer ? report_read_member(wire_get(answer, "self")).vitals : reply->member.vitals,
        .is_self = reply->is_self,
        .is_missing = !answer,
        .in = wire_u32(answer, "in"),
        .out = wire_u32(answer, "out"),
        .lookups = wire_u32(answer, "lookups"),
        .hits = MIN_OF(wire_u32(answer, "hits"), wire_u32(answer, "lookups")),
    };
    text_copy(pc.vitals.name, sizeof pc.vitals.name, reply->member.vitals.name);
    pc.vitals.cpus = MIN_OF(pc.vitals.cpus, LIMIT_SLOTS);
    pc.vitals.slots = MIN_OF(pc.vitals.slots, LIMIT_SLOTS);
    for (size_t i = 0; i < wire_count(lanes) && i < LIMIT_SLOTS; i++)
        VEC_PUSH(pc.lanes, read_lane(wire_at(lanes, i), &pc, own_leases));
    return pc;
}

/* A user's node and the system service that it is a guest of share one PC's cores. */
static void fold_guest_into_service(struct scene *scene)
{
    struct scene_pc *pcs = scene->pcs.items, *guest = NULL, *service = NULL;
    for (size_t i = 0; i < scene->pcs.count; i++)
        if (pcs[i].is_self)
            guest = &pcs[i];
    for (size_t i = 0; guest && i < scene->pcs.count; i++)
        if (!pcs[i].is_self && !pcs[i].is_missing &&
            !strcmp(pcs[i].vitals.name, guest->vitals.name))
            service = &pcs[i];
    if (!service)
        return;
    service->is_self = true;
    service->vitals.queued += guest->vitals.queued;
    for (size_t i = 0; i < guest->lanes.count; i++)
        VEC_PUSH(service->lanes, guest->lanes.items[i]);
    free(guest->lanes.items);
    memmove(guest, guest + 1, (--scene->pcs.count - (size_t)(guest - pcs)) * sizeof *guest);
}

void scene_read(struct scene *scene, const struct replies *replies)
{
    const wire_value *own = NULL;
    for (size_t i = 0; i < replies->all.count; i++)
        if (replies->all.items[i]->is_self)
            own = reply_answer(replies->all.items[i]);
    for (size_t i = 0; i < replies->all.count; i++)
        if (replies->all.items[i]->member.state != MEMBER_LEFT)
            VEC_PUSH(scene->pcs, read_pc(replies->all.items[i], wire_get(own, "leases")));
    if (wire_bool(own, "service_guest"))
        fold_guest_into_service(scene);
}

void scene_free(struct scene *scene)
{
    for (size_t i = 0; i < scene->pcs.count; i++)
        free(scene->pcs.items[i].lanes.items);
    free(scene->pcs.items);
    *scene = (struct scene){0};
}

static void append_lane(struct buf *out, const struct lane *lane)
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

static void append_pc(struct buf *out, const struct scene_pc *pc)
{
    static const char *const priorities[] = {"idle", "normal", "realtime"};
    const struct vitals *vitals = &pc->vitals;
    buf_printf(out, "{\"name\": ");
    text_append_json(out, vitals->name);
    buf_printf(out, ", \"self\": %s, \"owner\": \"%s\", \"priority\": \"%s\"",
               pc->is_self ? "true" : "false", vitals->owner_present ? "present" : "away",
               priorities[vitals->priority]);
    buf_printf(out, ", \"cpus\": %u, \"slots\": %u, \"queued\": %u, \"load\": %u.%02u",
               vitals->cpus, vitals->slots, vitals->queued, vitals->load_percent / 100,
               vitals->load_percent % 100);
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

void scene_format_json(const struct scene *scene, const struct replies *replies, struct buf *out)
{
    const char *comma = "";
    buf_printf(out, "{\"pcs\": [");
    for (size_t i = 0; i < scene->pcs.count; i++) {
        if (scene->pcs.items[i].is_missing)
            continue;
        buf_printf(out, "%s", comma);
        append_pc(out, &scene->pcs.items[i]);
        comma = ", ";
    }
    buf_printf(out, "], \"missing\": ");
    replies_format_missing_json(replies, out);
    buf_printf(out, "}\n");
}
