/* Whether this PC is running on a battery. */
#pragma once

#include <stdbool.h>

#define POWER_SUPPLIES "/sys/class/power_supply"

/* `dir` is laid out as POWER_SUPPLIES is. */
bool power_is_on_battery(const char *dir);
