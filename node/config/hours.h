/* A set of minutes of the week, such as "mon-fri 18:00-08:00; sat-sun". */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "base/err.h"

#define HOURS_WEEK_MINUTES (7 * 24 * 60)

/* Zero it to start: it is then unlimited. */
struct hours {
    bool is_limited;
    uint8_t minutes[HOURS_WEEK_MINUTES / 8]; /* from Monday 00:00 */
};

/* Adds to the set. A range that crosses midnight belongs to the day on which it starts. */
int hours_add(struct hours *hours, const char *text, struct err *err);
bool hours_contain(const struct hours *hours, const struct tm *time);
/* Appends a form that reads back the same. */
void hours_show(const struct hours *hours, struct buf *out);
