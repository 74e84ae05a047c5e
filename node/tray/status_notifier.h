/* The icon and its tooltip, as panels read them: org.kde.StatusNotifierItem. */
#pragma once

#include "node/io/dbus.h"
#include "node/tray/view.h"

/* The caller fills in the first two, and keeps it for as long as the bus. */
struct item {
    struct bus *bus;
    const struct view *view;
    char name[64];
    bool was_turned_away;
    struct buf pixels; /* of `drawn`, in every size */
    enum tray_state drawn;
};

/* Offers the item to the panel, and to each that starts later. Returns a negative errno on
 * failure. */
int item_export(struct item *item);
/* Offers it again if a panel was there but not ready. To be called now and then. */
void item_retry(struct item *item);
/* Tells the panel how the view differs from `before`. */
void item_announce(const struct item *item, const struct view *before);
/* A desktop notification, where something shows those. */
void item_notify(const struct item *item, const char *text);
void item_free(struct item *item);
