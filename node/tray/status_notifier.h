/* The icon and its tooltip, as panels read them: org.kde.StatusNotifierItem. */
#pragma once

#include "node/io/dbus.h"
#include "node/tray/view.h"

/* The caller fills in the first two, and keeps it for as long as the bus. */
struct status_notifier {
    struct dbus *bus;
    const struct tray_view *view;
    char name[64];
    bool was_turned_away;
    struct buf pixels; /* of `drawn`, in every size */
    enum tray_state drawn;
};

/* Offers the item to the panel, and to each that starts later. Returns a negative errno on
 * failure. */
int notifier_export(struct status_notifier *notifier);
/* Offers it again if a panel was there but not ready. To be called now and then. */
void notifier_retry(struct status_notifier *notifier);
/* Tells the panel how the view differs from `before`. */
void notifier_announce(const struct status_notifier *notifier, const struct tray_view *before);
/* A desktop notification, where something shows those. */
void notifier_notify(const struct status_notifier *notifier, const char *text);
void notifier_free(struct status_notifier *notifier);
