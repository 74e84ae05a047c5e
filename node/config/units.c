#include "node/config/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/str.h"

struct unit {
    const char *names[6];
    double factor;
};

/* Both are in falling order. */
static const struct unit time_units[] = {
    {{"d", "day", "days"}, DAY},
    {{"h", "hr", "hrs", "hour", "hours"}, HOUR},
    {{"m", "min", "mins", "minute", "minutes"}, MINUTE},
    {{"s", "sec", "secs", "second", "seconds"}, 1},
    {{0}, 0},
};

static const struct unit size_units[] = {
    {{"T", "TB", "TiB"}, 1024 * 1024},
    {{"G", "GB", "GiB"}, 1024},
    {{"M", "MB", "MiB"}, 1},
    {{"K", "KB", "KiB"}, 1.0 / 1024},
    {{0}, 0},
};

/* Not strtod, which also takes signs, exponents and hexadecimal. */
static bool take_number(const char **at, double *out)
{
    if (!isdigit((unsigned char)**at))
        return false;
    double scale = 1;
    for (*out = 0; isdigit((unsigned char)**at); ++*at)
        *out = *out * 10 + (**at - '0');
    if (**at == '.' && isdigit((unsigned char)(*at)[1]))
        for (++*at; isdigit((unsigned char)**at); ++*at)
            *out += (**at - '0') * (scale /= 10);
    *at += strspn(*at, " ");
    return true;
}

/* The unit's factor, or 0 if there is none. */
static double take_unit(const char **at, const struct unit *units)
{
    size_t length = 0;
    while (isalpha((unsigned char)(*at)[length]))
        length++;
    for (const struct unit *unit = units; unit->names[0]; unit++) {
        for (const char *const *name = unit->names; *name; name++) {
            if (strlen(*name) == length && !strncasecmp(*at, *name, length)) {
                *at += length + strspn(*at + length, " ");
                return unit->factor;
            }
        }
    }
    return 0;
}

static bool read_seconds(const char *text, double *total)
{
    const char *at = text;
    if (take_number(&at, total) && !*at)
        return true;
    at = text;
    *total = 0;
    do {
        double number, factor;
        if (!take_number(&at, &number) || !((factor = take_unit(&at, time_units)) > 0))
            return false;
        *total += number * factor;
    } while (*at);
    return true;
}

static bool round_within(double value, uint32_t least, uint32_t most, uint32_t *out)
{
    if (!(value >= least && value <= most))
        return false;
    *out = (uint32_t)value;
    *out += value - *out >= 0.5;
    return true;
}

int units_parse_count(const char *text, uint32_t least, uint32_t most, uint32_t *out,
                      struct err *err)
{
    unsigned long long number = strtoull(text, NULL, 10);
    if (!text[0] || text[strspn(text, "0123456789")] || number < least || number > most)
        return err_set(err, "'%s' is not a whole number from %u to %u", text, least, most);
    *out = (uint32_t)number;
    return 0;
}

int units_parse_seconds(const char *text, uint32_t least, uint32_t most, uint32_t *out,
                        struct err *err)
{
    char low[UNITS_TEXT_SIZE], high[UNITS_TEXT_SIZE];
    double seconds;
    if (!read_seconds(text, &seconds))
        return err_set(err, "'%s' is not a duration such as 90s, 5m or 1h30m", text);
    if (!round_within(seconds, least, most, out))
        return err_set(err, "'%s' is not from %s to %s", text, units_show_seconds(least, low),
                       units_show_seconds(most, high));
    return 0;
}

int units_parse_mb(const char *text, uint32_t least, uint32_t most, uint32_t *out, struct err *err)
{
    char low[UNITS_TEXT_SIZE], high[UNITS_TEXT_SIZE];
    const char *at = text;
    double number = 0;
    bool has_number = take_number(&at, &number);
    double factor = take_unit(&at, size_units);
    if (!has_number || *at)
        return err_set(err, "'%s' is not a size such as 512M or 1.5G", text);
    if (number > 0 && !(factor > 0))
        return err_set(err, "'%s' needs a unit, such as M or G", text);
    if (!round_within(number * factor, least, most, out))
        return err_set(err, "'%s' is not from %s to %s", text, units_show_mb(least, low),
                       units_show_mb(most, high));
    return 0;
}

const char *units_show_seconds(uint32_t seconds, char out[UNITS_TEXT_SIZE])
{
    text_copy(out, UNITS_TEXT_SIZE, seconds ? "" : "0s");
    for (const struct unit *unit = time_units; seconds && unit->names[0]; unit++) {
        uint32_t factor = (uint32_t)unit->factor;
        size_t used = strlen(out);
        if (seconds >= factor)
            text_format(out + used, UNITS_TEXT_SIZE - used, "%u%s", seconds / factor,
                        unit->names[0]);
        seconds %= factor;
    }
    return out;
}

const char *units_show_mb(uint32_t mb, char out[UNITS_TEXT_SIZE])
{
    bool is_whole_gb = mb && mb % 1024 == 0;
    text_format(out, UNITS_TEXT_SIZE, "%u%c", is_whole_gb ? mb / 1024 : mb,
                is_whole_gb ? 'G' : 'M');
    return out;
}
