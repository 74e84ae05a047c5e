#include "node/host/power.h"

#include <dirent.h>
#include <string.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/str.h"

struct power_supplies {
    bool has_battery, is_discharging, has_charger, is_plugged_in;
};

static bool reads(const char *supply, const char *attribute, const char *expected)
{
    char path[LIMIT_PATH], value[32];
    return text_format(path, sizeof path, "%s/%s", supply, attribute) &&
           file_read_line(path, value, sizeof value) && !strcmp(value, expected);
}

static void inspect(const char *supply, struct power_supplies *found)
{
    /* A mouse or a headset. Asking one for its state may wake its radio and wait for it. */
    if (reads(supply, "scope", "Device"))
        return;
    if (reads(supply, "type", "Battery") || reads(supply, "type", "UPS")) {
        if (reads(supply, "present", "0"))
            return;
        found->has_battery = true;
        found->is_discharging |= reads(supply, "status", "Discharging");
    } else if (reads(supply, "online", "0")) {
        found->has_charger |= reads(supply, "type", "Mains");
    } else {
        found->is_plugged_in |= reads(supply, "online", "1") || reads(supply, "online", "2");
    }
}

/* A desktop with no battery may still list a socket with nothing in it. */
bool power_is_on_battery(const char *dir)
{
    struct power_supplies found = {0};
    DIR *listing = opendir(dir);
    if (!listing)
        return false;
    for (struct dirent *entry; (entry = readdir(listing));) {
        char supply[LIMIT_PATH];
        if (entry->d_name[0] != '.' &&
            text_format(supply, sizeof supply, "%s/%s", dir, entry->d_name))
            inspect(supply, &found);
    }
    closedir(listing);
    return found.is_discharging || (found.has_battery && found.has_charger && !found.is_plugged_in);
}
