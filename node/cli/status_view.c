#include "node/cli/status_view.h"

#include <inttypes.h>
#include <string.h>

static const char *const state_names[] = {
    [MEMBER_ALIVE] = "alive",
    [MEMBER_SUSPECT] = "suspect",
    [MEMBER_DEAD] = "dead",
    [MEMBER_LEFT] = "left",
};

static const char *const priority_names[] = {
    [PRIORITY_IDLE] = "idle",
    [PRIORITY_NORMAL] = "normal",
    [PRIORITY_REALTIME] = "realtime",
};

static const char *owner_name(const struct vitals *vitals)
{
    return vitals->owner_present ? "present" : "away";
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_company(FILE *out, const struct report *report)
{
    size_t peers = report_live_peers(report);
    uint64_t slots = report_peer_slots(report) + report->self.vitals.slots;
    uint32_t minutes = report->door_seconds / 60 + (report->door_seconds % 60 != 0);
    if (peers)
        fprintf(out, "in a mesh of %zu nodes and %" PRIu64 " slot%s.", peers + 1, slots,
                plural(slots));
    else
        fputs("with no peers yet.", out);
    if (minutes)
        fprintf(out, " The door is open for %u more minute%s.\n", minutes, plural(minutes));
    else
        fputs(" The door is shut.\n", out);
}

void status_print_summary(FILE *out, const struct report *report, const char *verb)
{
    fprintf(out, "%s %s, ", report->self.vitals.name, verb);
    if (report->joined)
        print_company(out, report);
    else
        fputs("but has not joined a mesh yet.\n", out);
    if (report->advice[0])
        fprintf(out, "Note: %s\n", report->advice);
    if (report->not_lending[0])
        fprintf(out, "Not lending: %s\n", report->not_lending);
}

struct widths {
    int name, address;
};

static void widen(struct widths *widths, const struct member *member)
{
    char address[ADDRESS_TEXT_SIZE];
    address_to_text(&member->address, address);
    widths->name = MAX_OF(widths->name, (int)strlen(member->vitals.name));
    widths->address = MAX_OF(widths->address, (int)strlen(address));
}

static void print_row(FILE *out, struct widths widths, const struct member *member, bool is_self)
{
    const struct vitals *vitals = &member->vitals;
    char address[ADDRESS_TEXT_SIZE];
    address_to_text(&member->address, address);
    fprintf(out, "%-*s  %-*s  %-7s  %-7s  %4u  %5u  %7u  %6u  %5.2f  %5.1fG  %-7s  %s\n",
            widths.name, vitals->name, widths.address, address,
            is_self ? "self" : state_names[member->state], vitals->arch, vitals->cpus,
            vitals->slots, vitals->running, vitals->queued, vitals->load_percent / 100.0,
            vitals->free_mb / 1024.0, owner_name(vitals), priority_names[vitals->priority]);
}

void status_print_table(FILE *out, const struct report *report)
{
    struct widths widths = {.name = (int)strlen("NAME")};
    widen(&widths, &report->self);
    for (size_t i = 0; i < report->peers.count; i++)
        widen(&widths, &report->peers.items[i]);
    fprintf(out, "%-*s  %-*s  %s\n", widths.name, "NAME", widths.address, "ADDRESS",
            "STATE    ARCH     CPUS  SLOTS  RUNNING  QUEUED   LOAD    FREE  OWNER    PRIORITY");
    print_row(out, widths, &report->self, true);
    for (size_t i = 0; i < report->peers.count; i++)
        print_row(out, widths, &report->peers.items[i], false);
    fputc('\n', out);
    status_print_summary(out, report, "is up");
}

static void append_text_field(struct buf *json, const char *key, const char *value)
{
    buf_printf(json, ", \"%s\": ", key);
    text_append_json(json, value);
}

/* Leaves the object open. */
static void append_member(struct buf *json, const struct member *member)
{
    const struct vitals *vitals = &member->vitals;
    char address[ADDRESS_TEXT_SIZE], id[NODE_ID_TEXT_SIZE];
    address_to_text(&member->address, address);
    node_id_to_text(&member->id, id);
    buf_printf(json, "{\"name\": ");
    text_append_json(json, vitals->name);
    append_text_field(json, "id", id);
    append_text_field(json, "address", address);
    append_text_field(json, "state", state_names[member->state]);
    append_text_field(json, "arch", vitals->arch);
    buf_printf(json, ", \"cpus\": %u, \"slots\": %u, \"running\": %u, \"queued\": %u", vitals->cpus,
               vitals->slots, vitals->running, vitals->queued);
    buf_printf(json, ", \"load\": %u.%02u, \"free_mb\": %u", vitals->load_percent / 100,
               vitals->load_percent % 100, vitals->free_mb);
    append_text_field(json, "owner", owner_name(vitals));
    append_text_field(json, "priority", priority_names[vitals->priority]);
}

static void append_self(struct buf *json, const struct report *report)
{
    append_member(json, &report->self);
    buf_printf(json, ", \"pid\": %u, \"lent\": %u, \"borrowed\": %u, \"joined\": %s", report->pid,
               report->lent, report->borrowed, report->joined ? "true" : "false");
    append_text_field(json, "policy", report->policy);
    append_text_field(json, "door", report->door_seconds ? "open" : "shut");
    buf_printf(json, ", \"door_seconds\": %u", report->door_seconds);
    append_text_field(json, "advice", report->advice);
    append_text_field(json, "not_lending", report->not_lending);
    buf_printf(json, "}");
}

void status_print_json(FILE *out, const struct report *report)
{
    struct buf json = {0};
    buf_printf(&json, "{\"self\": ");
    append_self(&json, report);
    buf_printf(&json, ", \"peers\": [");
    for (size_t i = 0; i < report->peers.count; i++) {
        buf_printf(&json, "%s", i ? ", " : "");
        append_member(&json, &report->peers.items[i]);
        buf_printf(&json, "}");
    }
    fprintf(out, "%s]}\n", buf_text(&json));
    buf_free(&json);
}
