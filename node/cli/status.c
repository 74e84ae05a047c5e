#include "node/cli/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "node/build/build.h"
#include "node/cli/commands.h"
#include "node/config/units.h"
#include "node/control/client.h"
#include "node/wrapper/trust_prompt.h"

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

static const char *owner_name(const struct node_status *status)
{
    return status->owner_present ? "present" : "away";
}

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void print_company(FILE *out, const struct status_report *report)
{
    size_t peers = status_live_peers(report);
    size_t nodes = peers + !report->is_guest;
    uint64_t slots = status_peer_slots(report) + report->self.status.slots;
    uint32_t minutes = report->door_seconds / 60 + (report->door_seconds % 60 != 0);
    if (peers)
        fprintf(out, "in a mesh of %zu node%s and %" PRIu64 " slot%s.", nodes, plural(nodes), slots,
                plural(slots));
    else
        fputs("with no peers yet.", out);
    if (report->is_guest)
        fputs(" It is a guest.\n", out);
    else if (minutes)
        fprintf(out, " The door is open for %u more minute%s.\n", minutes, plural(minutes));
    else
        fputs(" The door is shut.\n", out);
}

static void print_note(FILE *out, const char *label, const char *text)
{
    if (text[0])
        fprintf(out, "%s: %s\n", label, text);
}

static void print_pause(FILE *out, const struct status_report *report)
{
    char left[UNITS_TEXT_SIZE];
    if (report->pause_seconds)
        fprintf(out, "The pause ends in %s.\n", units_show_seconds(report->pause_seconds, left));
    else if (report->is_paused)
        fputs("The pause lasts until `mesh resume`.\n", out);
}

static void print_policy(FILE *out, const struct status_report *report)
{
    char idle[UNITS_TEXT_SIZE];
    fprintf(out, "Policy: %s%s.", report->policy,
            report->policy_is_fixed ? ", fixed by the administrator" : "");
    if (report->activity_sources[0])
        fprintf(out, " The owner is away after %s without input (%s).",
                units_show_seconds(report->idle_after_seconds, idle), report->activity_sources);
    else if (report->self.status.owner_present)
        fputs(" No source of input is usable, so the owner counts as present.", out);
    fputc('\n', out);
}

static void print_rebuild(FILE *out, const struct status_report *report)
{
    struct buf text = {0};
    build_describe_rebuild(report, "Warning: ", &text);
    fputs(buf_text(&text), out);
    buf_free(&text);
}

void status_print_summary(FILE *out, const struct status_report *report, const char *verb)
{
    fprintf(out, "%s%s %s, ", report->self.status.name,
            report->is_system ? " (the system service)" : "", verb);
    if (report->joined)
        print_company(out, report);
    else
        fputs("but has not joined a mesh yet.\n", out);
    char new_pcs[LIMIT_REASON];
    trust_prompt_describe_new(report, new_pcs);
    print_note(out, "Note", report->advice);
    print_note(out, "Note", report->is_system ? "" : new_pcs);
    print_note(out, "Not lending", report->not_lending);
    print_pause(out, report);
    print_note(out, "Not borrowing", report->not_borrowing);
    print_note(out, "Shunned for wrong results", report->shunned);
    print_rebuild(out, report);
    print_note(out, "Bad settings", report->config_error);
    print_note(out, "Settings", report->config_note);
}

struct status_widths {
    int name, address;
};

static void widen(struct status_widths *widths, const struct member *member)
{
    char address[ADDRESS_TEXT_SIZE];
    address_to_text(&member->address, address);
    widths->name = MAX_OF(widths->name, (int)strlen(member->status.name));
    widths->address = MAX_OF(widths->address, (int)strlen(address));
}

static void print_row(FILE *out, struct status_widths widths, const struct member *member,
                      bool is_self)
{
    const struct node_status *status = &member->status;
    char address[ADDRESS_TEXT_SIZE];
    address_to_text(&member->address, address);
    fprintf(out, "%-*s  %-*s  %-7s  %-7s  %4u  %5u  %7u  %6u  %5.2f  %5.1fG  %-7s  %s\n",
            widths.name, status->name, widths.address, address,
            is_self ? "self" : state_names[member->state], status->arch, status->cpus,
            status->slots, status->running, status->queued, status->load_percent / 100.0,
            status->free_mb / 1024.0, owner_name(status), priority_names[status->priority]);
}

void status_print_table(FILE *out, const struct status_report *report)
{
    struct status_widths widths = {.name = (int)strlen("NAME")};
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
    if (report->is_guest)
        return;
    char fingerprint[FINGERPRINT_TEXT_SIZE];
    fingerprint_to_text(&report->self.status.host, fingerprint);
    print_note(out, "Fingerprint", fingerprint);
    print_policy(out, report);
    print_note(out, "Priority", report->priority_note);
}

static void append_text_field(struct buf *json, const char *key, const char *value)
{
    buf_printf(json, ", \"%s\": ", key);
    text_append_json(json, value);
}

static void append_bool_field(struct buf *json, const char *key, bool value)
{
    buf_printf(json, ", \"%s\": %s", key, value ? "true" : "false");
}

/* Leaves the object open. */
static void append_member(struct buf *json, const struct member *member)
{
    const struct node_status *status = &member->status;
    char address[ADDRESS_TEXT_SIZE], id[NODE_ID_TEXT_SIZE], fingerprint[FINGERPRINT_TEXT_SIZE];
    fingerprint_to_text(&status->host, fingerprint);
    address_to_text(&member->address, address);
    node_id_to_text(&member->id, id);
    buf_printf(json, "{\"name\": ");
    text_append_json(json, status->name);
    append_text_field(json, "id", id);
    append_text_field(json, "fingerprint", fingerprint);
    append_text_field(json, "trust", trust_state_name(member->trust));
    append_text_field(json, "address", address);
    append_text_field(json, "state", state_names[member->state]);
    append_text_field(json, "arch", status->arch);
    buf_printf(json, ", \"cpus\": %u, \"slots\": %u, \"running\": %u, \"queued\": %u", status->cpus,
               status->slots, status->running, status->queued);
    buf_printf(json, ", \"load\": %u.%02u, \"free_mb\": %u", status->load_percent / 100,
               status->load_percent % 100, status->free_mb);
    append_text_field(json, "owner", owner_name(status));
    append_text_field(json, "priority", priority_names[status->priority]);
}

static void append_self(struct buf *json, const struct status_report *report)
{
    append_member(json, &report->self);
    buf_printf(json, ", \"pid\": %u, \"lent\": %u, \"borrowed\": %u, \"joined\": %s", report->pid,
               report->lent, report->borrowed, report->joined ? "true" : "false");
    append_text_field(json, "policy", report->policy);
    append_bool_field(json, "policy_fixed", report->policy_is_fixed);
    append_bool_field(json, "system", report->is_system);
    append_bool_field(json, "guest", report->is_guest);
    append_bool_field(json, "paused", report->is_paused);
    buf_printf(json, ", \"pause_seconds\": %u, \"idle_after_seconds\": %u", report->pause_seconds,
               report->idle_after_seconds);
    append_text_field(json, "activity_sources", report->activity_sources);
    append_text_field(json, "priority_note", report->priority_note);
    append_text_field(json, "config_error", report->config_error);
    append_text_field(json, "config_note", report->config_note);
    append_text_field(json, "not_borrowing", report->not_borrowing);
    buf_printf(json, ", \"rebuild_count\": %u, \"rebuild\": [", report->rebuild_count);
    for (size_t i = 0; i < report->rebuild.count; i++) {
        buf_printf(json, "%s", i ? ", " : "");
        text_append_json(json, report->rebuild.items[i]);
    }
    buf_printf(json, "]");
    append_text_field(json, "door", report->door_seconds ? "open" : "shut");
    buf_printf(json, ", \"door_seconds\": %u", report->door_seconds);
    append_text_field(json, "shunned", report->shunned);
    append_text_field(json, "advice", report->advice);
    append_text_field(json, "not_lending", report->not_lending);
    buf_printf(json, "}");
}

void status_print_json(FILE *out, const struct status_report *report)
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

/* pc2 comes before pc10. */
static int compare_members(const void *first, const void *second)
{
    const struct member *a = first, *b = second;
    int order = strverscmp(a->status.name, b->status.name);
    return order ? order : (int)a->state - (int)b->state;
}

static int fetch(struct status_report *report, struct err *err)
{
    int fd = cli_connect(err);
    if (fd < 0)
        return -1;
    int status = status_fetch_from(fd, report, err);
    close(fd);
    return status;
}

int command_status(int argc, char **argv)
{
    struct status_report report;
    struct err err;
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], "--json") != 0)
            return command_refuse_argument("status", argv[i]);
    if (fetch(&report, &err))
        return cli_request_failed(&err);
    if (report.peers.count)
        qsort(report.peers.items, report.peers.count, sizeof(struct member), compare_members);
    if (argc > 1)
        status_print_json(stdout, &report);
    else
        status_print_table(stdout, &report);
    status_free(&report);
    return EXIT_SUCCESS;
}

int command_jobs(int argc, char **argv)
{
    if (argc > 1)
        return command_refuse_argument("jobs", argv[1]);
    printf("%u\n", control_suggested_jobs());
    return EXIT_SUCCESS;
}
