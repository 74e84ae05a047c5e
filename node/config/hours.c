#include "node/config/hours.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define DAY_MINUTES (24 * 60)
#define ALL_DAYS 0x7f

static const char *const day_names[] = {"monday", "tuesday",  "wednesday", "thursday",
                                        "friday", "saturday", "sunday"};

/* Days, and the ranges that follow them. */
struct hours_clause {
    unsigned days;
    bool has_range;
};

static bool has_minute(const struct hours *hours, int minute)
{
    return hours->minutes[minute / 8] >> (minute % 8) & 1;
}

static void add_range(struct hours *hours, unsigned days, int from, int to)
{
    for (int day = 0; day < 7; day++) {
        for (int i = from; days >> day & 1 && i < (to > from ? to : to + DAY_MINUTES); i++) {
            int minute = (day * DAY_MINUTES + i) % HOURS_WEEK_MINUTES;
            hours->minutes[minute / 8] |= (uint8_t)(1 << minute % 8);
        }
    }
}

/* Takes `word` if it is next and no letter follows it. */
static bool take_word(const char **at, const char *word, size_t length)
{
    if (strncasecmp(*at, word, length) != 0 || isalpha((unsigned char)(*at)[length]))
        return false;
    *at += length + strspn(*at + length, " ");
    return true;
}

static bool take_dash(const char **at)
{
    static const char *const dashes[] = {"-", "\xe2\x80\x93", "\xe2\x80\x94", "to "};
    for (size_t i = 0; i < COUNT_OF(dashes); i++) {
        size_t length = strlen(dashes[i]);
        if (!strncasecmp(*at, dashes[i], length)) {
            *at += length + strspn(*at + length, " ");
            return true;
        }
    }
    return false;
}

static bool take_day(const char **at, int *day)
{
    for (*day = 0; *day < 7; ++*day)
        for (size_t length = strlen(day_names[*day]); length >= 3; length--)
            if (take_word(at, day_names[*day], length))
                return true;
    return false;
}

static bool take_days(const char **at, unsigned *days)
{
    static const struct {
        const char *name;
        unsigned days;
    } sets[] = {{"daily", ALL_DAYS},
                {"always", ALL_DAYS},
                {"weekdays", 0x1f},
                {"weekends", 0x60},
                {"weekend", 0x60}};
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        if (take_word(at, sets[i].name, strlen(sets[i].name))) {
            *days |= sets[i].days;
            return true;
        }
    }
    int day, last;
    if (!take_day(at, &day))
        return false;
    last = day;
    if (take_dash(at) && !take_day(at, &last))
        return false;
    for (*days |= 1U << last; day != last; day = (day + 1) % 7)
        *days |= 1U << day;
    return true;
}

/* Returns how many digits it took, up to two. */
static int take_digits(const char **at, int *number)
{
    int count = 0;
    for (*number = 0; count < 2 && isdigit((unsigned char)**at); ++*at, count++)
        *number = *number * 10 + (**at - '0');
    return count;
}

static bool take_time(const char **at, int *out)
{
    int hour, minute = 0;
    if (!take_digits(at, &hour))
        return false;
    if (**at == ':' || **at == '.') {
        ++*at;
        if (take_digits(at, &minute) != 2 || minute > 59)
            return false;
    }
    if (isdigit((unsigned char)**at))
        return false;
    *at += strspn(*at, " ");
    bool is_pm = take_word(at, "pm", 2);
    if (is_pm || take_word(at, "am", 2)) {
        if (hour < 1 || hour > 12)
            return false;
        hour = hour % 12 + (is_pm ? 12 : 0);
    }
    *out = hour * 60 + minute;
    return *out <= DAY_MINUTES;
}

static void end_clause(struct hours *hours, struct hours_clause *clause)
{
    if (!clause->has_range)
        add_range(hours, clause->days, 0, DAY_MINUTES);
    *clause = (struct hours_clause){0};
}

static int take_range(const char **at, struct hours *hours, struct hours_clause *clause,
                      struct err *err)
{
    const char *start = *at;
    int from, to;
    if (!take_time(at, &from) || !take_dash(at) || !take_time(at, &to))
        return err_set(err, "'%s' is not a range of times such as 18:00-08:00", start);
    if (from == to || from == DAY_MINUTES)
        return err_set(err, "'%s' is empty or starts at 24:00; a whole day is 00:00-24:00", start);
    add_range(hours, clause->days ? clause->days : ALL_DAYS, from, to);
    clause->has_range = true;
    return 0;
}

int hours_add(struct hours *hours, const char *text, struct err *err)
{
    struct hours_clause clause = {0};
    if (!text[strspn(text, " ,;")])
        return err_set(err, "no days or times are given");
    hours->is_limited = true;
    if (!strcasecmp(text, "never"))
        return 0;
    for (const char *at = text; *(at += strspn(at, " ,"));) {
        const char *start = at;
        if (*at == ';') {
            end_clause(hours, &clause);
            at++;
        } else if (isdigit((unsigned char)*at)) {
            if (take_range(&at, hours, &clause, err))
                return -1;
        } else if (clause.has_range && !clause.days) {
            return err_set(err, "put days before their times, and ';' between groups of days");
        } else {
            if (clause.has_range)
                end_clause(hours, &clause);
            if (!take_days(&at, &clause.days))
                return err_set(err, "'%s' is not a day or days such as sat or mon-fri", start);
        }
    }
    end_clause(hours, &clause);
    return 0;
}

bool hours_contain(const struct hours *hours, const struct tm *time)
{
    int day = (time->tm_wday + 6) % 7;
    return !hours->is_limited ||
           has_minute(hours, day * DAY_MINUTES + time->tm_hour * 60 + time->tm_min);
}

static void show_day(const struct hours *hours, int day, struct buf *out)
{
    for (int from = 0, to; from < DAY_MINUTES; from = to + 1) {
        for (to = from; to < DAY_MINUTES && has_minute(hours, day * DAY_MINUTES + to);)
            to++;
        if (to > from)
            buf_printf(out, " %02d:%02d-%02d:%02d", from / 60, from % 60, to / 60, to % 60);
    }
}

static bool days_are_alike(const struct hours *hours, int a, int b)
{
    const size_t size = DAY_MINUTES / 8;
    return !memcmp(hours->minutes + a * size, hours->minutes + b * size, size);
}

void hours_show(const struct hours *hours, struct buf *out)
{
    size_t start = out->size;
    for (int first = 0, last; first < 7; first = last + 1) {
        for (last = first; last < 6 && days_are_alike(hours, first, last + 1);)
            last++;
        struct buf ranges = {0};
        show_day(hours, first, &ranges);
        if (ranges.size)
            buf_printf(out, "%s%.3s%s%.3s%s", out->size > start ? "; " : "", day_names[first],
                       last > first ? "-" : "", last > first ? day_names[last] : "",
                       buf_text(&ranges));
        buf_free(&ranges);
    }
    if (out->size == start)
        buf_printf(out, "%s", hours->is_limited ? "never" : "always");
}
