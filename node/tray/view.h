/* What the tray shows, worked out from what the nodes said. No I/O. */
#pragma once

#include "node/control/status.h"
#include "node/tray/icon.h"

#define VIEW_LABEL_SIZE 160
#define VIEW_TOOLTIP_SIZE 2048

/* In the menu's order. The numbers are dbusmenu's ids, where 0 is the menu itself. */
enum entry_id {
    ENTRY_ROOT,
    ENTRY_SUMMARY,
    ENTRY_NOTICE,
    ENTRY_RULE_BEFORE_PAUSE,
    ENTRY_PAUSE_HOUR,
    ENTRY_PAUSE,
    ENTRY_RESUME,
    ENTRY_RULE_BEFORE_POLICY,
    ENTRY_POLICY_IS_FIXED,
    ENTRY_SHARED, /* these three are in the order of enum lending_policy */
    ENTRY_AWAY_ONLY,
    ENTRY_DEDICATED,
    ENTRY_RULE_BEFORE_DOOR,
    ENTRY_OPEN_DOOR,
    ENTRY_SHUT_DOOR,
    ENTRY_RULE_BEFORE_QUIT,
    ENTRY_QUIT,
    ENTRY_COUNT,
};

struct entry {
    char label[VIEW_LABEL_SIZE]; /* underscores are doubled, as one marks an access key */
    bool is_separator, is_radio, is_chosen, is_enabled, is_hidden;
};

/* All its text is UTF-8 that D-Bus accepts. */
struct view {
    enum tray_state state;
    char title[32];
    char tooltip[VIEW_TOOLTIP_SIZE]; /* markup */
    struct entry entries[ENTRY_COUNT];
};

struct view_facts {
    const struct report *lender; /* the node that the menu steers; NULL if none answers */
    const char *trouble;         /* why none does, unless it is simply that none runs */
    const char *notice;          /* a recent refusal, or NULL */
    const char *new_pcs;         /* as report_describe_new has it, or NULL */
    uint32_t borrowed;           /* by this user */
    bool is_root;
};

void view_build(struct view *view, const struct view_facts *facts);
/* The policy that one of the three entries stands for. */
const char *view_policy_name(enum entry_id id);
/* Appends as much of `text` as fits, such that a reader of markup shows it as it is. */
void view_append_markup(char *out, size_t capacity, const char *text);
