/* The answer to CONTROL_STATUS: what a node knows of itself and of the mesh. */
#pragma once

#include "base/str.h"
#include "base/wire.h"
#include "gossip/member.h"

struct report {
    struct member self;
    VEC(struct member) peers;
    bool joined, is_paused, is_system, is_guest;
    bool policy_is_fixed;   /* by the administrator */
    uint32_t pause_seconds; /* what is left of a timed pause; else 0 */
    uint32_t idle_after_seconds;
    uint32_t pid, door_seconds, lent, borrowed;
    char policy[16];
    char interface[16];                            /* the only one that the node uses; or empty */
    uint32_t calls_from_others, memory_reserve_mb; /* as in room_status and the settings */
    char advice[LIMIT_REASON], not_lending[LIMIT_REASON]; /* as in room_status and work_status */
    char not_borrowing[LIMIT_REASON], priority_note[LIMIT_REASON];
    char shunned[LIMIT_REASON]; /* as in work_status */
    struct strings rebuild;     /* the first of the files that those peers supplied */
    uint32_t rebuild_count;
    char activity_sources[128];      /* such as "x11, logind" */
    char config_error[LIMIT_REASON]; /* the bad line of a settings file; or empty */
    char config_note[LIMIT_REASON];  /* settings that are overridden or await a restart; or empty */
};

void report_write(const struct report *report, struct wire_out *out);
/* Any text in it is printable. End with report_free. */
void report_read(struct report *report, const wire_value *message);
void report_write_member(struct wire_out out, const struct member *member);
struct member report_read_member(const wire_value *map);
/* Asks this user's node. On success, end with report_free. */
int report_fetch(struct report *report, struct err *err);
/* The same on a connection that the caller keeps. */
int report_fetch_from(int socket_fd, struct report *report, struct err *err);
void report_free(struct report *report);
/* Appends lines that name the files to rebuild, if there are any. The first starts with `prefix`.
 */
void report_describe_rebuild(const struct report *report, const char *prefix, struct buf *text);

/* Alive, or only suspected. */
bool report_counts_on(const struct member *member);
/* Live, and the user has yet to be asked about it. */
bool report_is_new(const struct member *member);
/* Says how many are, and what to type; empty if none is. */
void report_describe_new(const struct report *report, char out[LIMIT_REASON]);
size_t report_live_peers(const struct report *report);
uint64_t report_peer_slots(const struct report *report);
unsigned report_suggested_jobs(const struct report *report, unsigned own_cpus);
