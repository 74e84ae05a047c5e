/* How a node is to run. Each setting is a row of one table, under the name of its flag. */
#pragma once

#include "base/err.h"
#include "base/limits.h"
#include "base/text.h"

enum lending_policy {
    LENDING_SHARED,
    LENDING_AWAY_ONLY,
    LENDING_DEDICATED,
};

/* Owns its strings, which are NULL unless they were set. */
struct settings {
    char *join_code, *key_file, *interface, *name;
    struct strings peers;
    uint32_t slots, idle_after_seconds;
    uint16_t port; /* 0: the room chooses */
    enum lending_policy policy;
    bool is_private, in_foreground;
};

struct setting {
    const char *key;
    const char *value_name; /* NULL for a switch, whose value is "yes" or "no" */
    const char *help;
    /* The error says what is wrong with the value, and leaves it to the caller to say where. */
    int (*set)(struct settings *settings, const char *value, struct err *err);
};

/* Ends with a row whose key is NULL. */
extern const struct setting settings_table[];

/* The defaults. End with settings_free. */
void settings_init(struct settings *settings);
void settings_free(struct settings *settings);
/* NULL if there is no such key. */
const struct setting *settings_find(struct span key);
const char *settings_policy_name(enum lending_policy policy);
