#include "node/control/status.h"

#include <stdlib.h>
#include <unistd.h>

#include "node/control/client.h"
#include "node/proto/control.h"

/* One running, one stolen ahead, and two waiting, so that the longest can be picked first. */
#define JOBS_PER_SLOT 4
/* Every job is a waiting process at the origin. */
#define MOST_JOBS 2048
#define MOST_FILES_SHOWN 20

void status_write_member(struct wire_out out, const struct member *member)
{
    const struct node_status *status = &member->status;
    wire_put_bytes(&out, "id", span_of(&member->id, sizeof member->id));
    wire_put_bytes(&out, "ip", span_of(member->address.ip, sizeof member->address.ip));
    wire_put_uint(&out, "port", member->address.port);
    wire_put_uint(&out, "state", member->state);
    wire_put_uint(&out, "trust", member->trust);
    wire_put_bytes(&out, "host", span_of(&status->host, sizeof status->host));
    wire_put_text(&out, "name", status->name);
    wire_put_text(&out, "arch", status->arch);
    wire_put_uint(&out, "cpus", status->cpus);
    wire_put_uint(&out, "slots", status->slots);
    wire_put_uint(&out, "running", status->running);
    wire_put_uint(&out, "queued", status->queued);
    wire_put_uint(&out, "load", status->load_percent);
    wire_put_uint(&out, "free_mb", status->free_mb);
    wire_put_bool(&out, "present", status->owner_present);
    wire_put_uint(&out, "priority", status->priority);
}

void status_write(const struct status_report *report, struct wire_out *out)
{
    wire_put_bool(out, "joined", report->joined);
    wire_put_bool(out, "paused", report->is_paused);
    wire_put_bool(out, "system", report->is_system);
    wire_put_bool(out, "guest", report->is_guest);
    wire_put_bool(out, "policy_fixed", report->policy_is_fixed);
    wire_put_uint(out, "pause", report->pause_seconds);
    wire_put_uint(out, "idle_after", report->idle_after_seconds);
    wire_put_uint(out, "pid", report->pid);
    wire_put_uint(out, "door", report->door_seconds);
    wire_put_uint(out, "lent", report->lent);
    wire_put_uint(out, "borrowed", report->borrowed);
    wire_put_text(out, "policy", report->policy);
    wire_put_text(out, "interface", report->interface);
    wire_put_uint(out, "calls", report->calls_from_others);
    wire_put_uint(out, "reserve_mb", report->memory_reserve_mb);
    wire_put_text(out, "shunned", report->shunned);
    wire_put_strings(out, "rebuild", &report->rebuild);
    wire_put_uint(out, "rebuild_count", report->rebuild_count);
    wire_put_text(out, "advice", report->advice);
    wire_put_text(out, "not_lending", report->not_lending);
    wire_put_text(out, "not_borrowing", report->not_borrowing);
    wire_put_text(out, "priority_note", report->priority_note);
    wire_put_text(out, "activity_sources", report->activity_sources);
    wire_put_text(out, "config_error", report->config_error);
    wire_put_text(out, "config_note", report->config_note);
    status_write_member(wire_put_map(out, "self"), &report->self);
    struct wire_out peers = wire_put_array(out, "peers");
    for (size_t i = 0; i < report->peers.count; i++)
        status_write_member(wire_put_map(&peers, NULL), &report->peers.items[i]);
}

static void read_printable(const wire_value *map, const char *key, char *out, size_t capacity)
{
    wire_text(map, key, out, capacity);
    text_make_printable(out);
}

struct member status_read_member(const wire_value *map)
{
    struct member member = {0};
    struct node_status *status = &member.status;
    wire_exact(map, "id", &member.id, sizeof member.id);
    wire_exact(map, "ip", member.address.ip, sizeof member.address.ip);
    member.address.port = (uint16_t)wire_uint(map, "port");
    member.state = (enum member_state)MIN_OF(wire_u32(map, "state"), MEMBER_LEFT);
    member.trust = (enum trust_state)MIN_OF(wire_u32(map, "trust"), TRUST_REFUSED);
    wire_exact(map, "host", &status->host, sizeof status->host);
    read_printable(map, "name", status->name, sizeof status->name);
    read_printable(map, "arch", status->arch, sizeof status->arch);
    status->cpus = wire_u32(map, "cpus");
    status->slots = wire_u32(map, "slots");
    status->running = wire_u32(map, "running");
    status->queued = wire_u32(map, "queued");
    status->load_percent = wire_u32(map, "load");
    status->free_mb = wire_u32(map, "free_mb");
    status->owner_present = wire_bool(map, "present");
    status->priority = (enum priority)MIN_OF(wire_u32(map, "priority"), PRIORITY_REALTIME);
    return member;
}

void status_read(struct status_report *report, const wire_value *message)
{
    *report = (struct status_report){
        .self = status_read_member(wire_get(message, "self")),
        .joined = wire_bool(message, "joined"),
        .is_paused = wire_bool(message, "paused"),
        .is_system = wire_bool(message, "system"),
        .is_guest = wire_bool(message, "guest"),
        .policy_is_fixed = wire_bool(message, "policy_fixed"),
        .pause_seconds = wire_u32(message, "pause"),
        .idle_after_seconds = wire_u32(message, "idle_after"),
        .calls_from_others = wire_u32(message, "calls"),
        .memory_reserve_mb = wire_u32(message, "reserve_mb"),
        .pid = wire_u32(message, "pid"),
        .door_seconds = wire_u32(message, "door"),
        .lent = wire_u32(message, "lent"),
        .borrowed = wire_u32(message, "borrowed"),
    };
    read_printable(message, "policy", report->policy, sizeof report->policy);
    read_printable(message, "shunned", report->shunned, sizeof report->shunned);
    wire_strings(message, "rebuild", &report->rebuild, LIMIT_SUSPECTS_LISTED);
    for (size_t i = 0; i < report->rebuild.count; i++)
        text_make_printable(report->rebuild.items[i]);
    report->rebuild_count = wire_u32(message, "rebuild_count");
    wire_text(message, "interface", report->interface, sizeof report->interface);
    read_printable(message, "advice", report->advice, sizeof report->advice);
    read_printable(message, "not_lending", report->not_lending, sizeof report->not_lending);
    read_printable(message, "not_borrowing", report->not_borrowing, sizeof report->not_borrowing);
    read_printable(message, "priority_note", report->priority_note, sizeof report->priority_note);
    read_printable(message, "activity_sources", report->activity_sources,
                   sizeof report->activity_sources);
    read_printable(message, "config_error", report->config_error, sizeof report->config_error);
    read_printable(message, "config_note", report->config_note, sizeof report->config_note);
    const wire_value *peers = wire_get(message, "peers");
    for (size_t i = 0; i < wire_count(peers) && i < LIMIT_MEMBERS; i++)
        VEC_PUSH(report->peers, status_read_member(wire_at(peers, i)));
}

int status_fetch_from(int socket_fd, struct status_report *report, struct err *err)
{
    struct buf request = {0}, bytes = {0};
    struct wire_doc reply;
    control_begin(&request, CONTROL_STATUS);
    int status = control_exchange(socket_fd, buf_span(&request), &bytes, &reply, err);
    if (!status) {
        status_read(report, &reply.root);
        wire_doc_free(&reply);
    }
    buf_free(&request);
    buf_free(&bytes);
    return status;
}

int status_fetch(struct status_report *report, struct err *err)
{
    int fd = control_connect(err);
    if (fd < 0)
        return -1;
    int status = status_fetch_from(fd, report, err);
    close(fd);
    return status;
}

void status_free(struct status_report *report)
{
    free(report->peers.items);
    strings_free(&report->rebuild);
    *report = (struct status_report){0};
}

void status_describe_rebuild(const struct status_report *report, const char *prefix,
                             struct buf *text)
{
    size_t shown = MIN_OF(report->rebuild.count, MOST_FILES_SHOWN);
    if (shown)
        buf_printf(
            text,
            "%sa peer that gave a wrong result made these files; delete them and build again:\n",
            prefix);
    for (size_t i = 0; i < shown; i++)
        buf_printf(text, "  %s\n", report->rebuild.items[i]);
    if (shown && report->rebuild_count > shown)
        buf_printf(text, "  and %zu more; see `rebuild` in `mesh status --json`\n",
                   report->rebuild_count - shown);
}

bool status_member_is_live(const struct member *member)
{
    return member->state == MEMBER_ALIVE || member->state == MEMBER_SUSPECT;
}

size_t status_live_peers(const struct status_report *report)
{
    size_t count = 0;
    for (size_t i = 0; i < report->peers.count; i++)
        count += status_member_is_live(&report->peers.items[i]);
    return count;
}

bool status_member_is_new(const struct member *member)
{
    return status_member_is_live(member) && member->trust == TRUST_NEW &&
           fingerprint_is_set(&member->status.host);
}

void status_describe_new(const struct status_report *report, char out[LIMIT_REASON])
{
    size_t count = 0;
    for (size_t i = 0; i < report->peers.count; i++)
        count += status_member_is_new(&report->peers.items[i]);
    out[0] = '\0';
    if (count == 1)
        text_copy(out, LIMIT_REASON, "1 new PC gets no work until you accept it: run `mesh trust`");
    else if (count)
        text_format(out, LIMIT_REASON,
                    "%zu new PCs get no work until you accept them: run `mesh trust`", count);
}

static uint64_t count_slots(const struct status_report *report, bool only_trusted)
{
    uint64_t slots = 0;
    for (size_t i = 0; i < report->peers.count; i++)
        if (status_member_is_live(&report->peers.items[i]) &&
            (!only_trusted || trust_suffices(report->peers.items[i].trust)))
            slots += MIN_OF(report->peers.items[i].status.slots, LIMIT_SLOTS);
    return slots;
}

uint64_t status_peer_slots(const struct status_report *report)
{
    return count_slots(report, false);
}

unsigned status_suggested_jobs(const struct status_report *report, unsigned own_cpus)
{
    uint64_t peer_slots = count_slots(report, true);
    uint64_t jobs = peer_slots ? JOBS_PER_SLOT * (peer_slots + report->self.status.slots) : 0;
    return (unsigned)MAX_OF(MIN_OF(jobs, MOST_JOBS), own_cpus);
}
