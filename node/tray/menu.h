/* The menu, as panels read it: com.canonical.dbusmenu. Entries never come or go; they hide. */
#pragma once

#include "node/io/dbus.h"
#include "node/tray/view.h"

#define MENU_PATH "/MenuBar"

/* The caller fills it, and keeps it for as long as the bus. */
struct menu {
    sd_bus *connection;
    const struct menu_item *entries;
    void (*clicked)(void *context, enum menu_id id);
    void (*opening)(void *context);
    void *context;
};

/* Returns a negative errno on failure. */
int menu_export(struct menu *menu);
/* Tells the panel what the entries are now. */
void menu_announce(const struct menu *menu);
