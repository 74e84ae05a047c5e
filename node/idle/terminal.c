/* Console and SSH logins. Reading input from a terminal moves its access time; output does not. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <utmp.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/str.h"
#include "node/idle/source.h"

/* The kernel moves the time once in each such step, to hide the rhythm of typing. */
#define ATIME_STEP_SECONDS 8
/* Only its user may watch a terminal, so all are polled while the owner is away. */
#define POLL_MS 250

struct terminal_source {
    struct idle_source source;
    struct strings ttys;
    uv_timer_t *timer;
};

static void add_tty(struct terminal_source *terminal, const char *path)
{
    if (terminal->ttys.count < LIMIT_LOGINS && !strings_contain(&terminal->ttys, path))
        strings_add(&terminal->ttys, path);
}

static void add_line(struct terminal_source *terminal, const char *line)
{
    char path[PATH_MAX];
    text_format(path, sizeof path, "/dev/%s", line);
    if (!strstr(line, "..") && (text_starts_with(line, "pts/") || text_starts_with(line, "tty")))
        add_tty(terminal, path);
}

static void add_ptys_of(struct terminal_source *terminal, uid_t user)
{
    glob_t found = {0};
    struct stat status;
    if (glob("/dev/pts/[0-9]*", GLOB_NOSORT, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (stat(found.gl_pathv[i], &status) == 0 && status.st_uid == user)
                add_tty(terminal, found.gl_pathv[i]);
    globfree(&found);
}

/* Returns whether a login is graphical. getutent is avoided because it waits for a lock. */
static bool add_utmp_logins(struct terminal_source *terminal)
{
    char path[PATH_MAX], line[UT_LINESIZE + 1];
    text_format(path, sizeof path, "%s/run/utmp", terminal->source.context->root);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool has_desktop = false;
    struct utmp entry;
    for (size_t i = 0; i < LIMIT_LOGINS && fread(&entry, sizeof entry, 1, file) == 1; i++) {
        if (entry.ut_type != USER_PROCESS || (kill(entry.ut_pid, 0) != 0 && errno == ESRCH))
            continue;
        text_format(line, sizeof line, "%.*s", UT_LINESIZE, entry.ut_line);
        has_desktop |= line[0] == ':' || entry.ut_host[0] == ':' || text_starts_with(line, "seat");
        add_line(terminal, line);
    }
    fclose(file);
    return has_desktop;
}

static bool exists(const struct terminal_source *terminal, const char *pattern)
{
    char rooted[PATH_MAX];
    glob_t found = {0};
    text_format(rooted, sizeof rooted, "%s%s", terminal->source.context->root, pattern);
    bool is_found = glob(rooted, GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return is_found;
}

static bool has_display_server(const struct terminal_source *terminal)
{
    const char *x11 = getenv("DISPLAY"), *wayland = getenv("WAYLAND_DISPLAY");
    return (x11 && *x11 == ':') || (wayland && *wayland) || exists(terminal, "/tmp/.X11-unix/X*") ||
           exists(terminal, "/run/user/*/wayland-*");
}

/* The latest moment at which there may have been input, by the wall clock; 0 with no terminal. */
static int64_t last_input_ms(const struct terminal_source *terminal)
{
    int64_t latest = 0;
    struct stat status;
    for (size_t i = 0; i < terminal->ttys.count; i++)
        if (stat(terminal->ttys.items[i], &status) == 0 && S_ISCHR(status.st_mode))
            latest =
                MAX_OF(latest, (status.st_atime / ATIME_STEP_SECONDS + 1) * ATIME_STEP_SECONDS);
    return latest * 1000;
}

static void check(uv_timer_t *timer)
{
    struct terminal_source *terminal = timer->data;
    int64_t input_ms = last_input_ms(terminal);
    if (!input_ms) {
        source_report(&terminal->source, ACTIVITY_UNKNOWN);
        return;
    }
    int64_t left_ms = input_ms + (int64_t)terminal->source.context->idle_after_ms -
                      clock_read_ns(CLOCK_REALTIME) / 1000000;
    uv_timer_start(timer, check, left_ms > 0 ? (uint64_t)left_ms : POLL_MS, 0);
    source_report(&terminal->source, left_ms > 0 ? ACTIVITY_PRESENT : ACTIVITY_AWAY);
}

static void terminal_tick(struct idle_source *source)
{
    struct terminal_source *terminal = (struct terminal_source *)source;
    strings_free(&terminal->ttys);
    for (size_t i = 0; i < source->context->logins.count; i++) {
        const struct idle_login *login = &source->context->logins.items[i];
        if (login->tty[0])
            add_line(terminal, login->tty);
        else
            add_ptys_of(terminal, login->user);
    }
    source->finding.unseen.count = 0;
    if (add_utmp_logins(terminal) || has_display_server(terminal))
        VEC_PUSH(source->finding.unseen, ANY_USER);
    check(terminal->timer);
}

static struct idle_source *terminal_open(struct source_context *context)
{
    struct terminal_source *terminal = mem_new(sizeof *terminal);
    terminal->source.context = context;
    terminal->timer = source_timer(context->loop, terminal);
    return &terminal->source;
}

static void terminal_close(struct idle_source *source)
{
    struct terminal_source *terminal = (struct terminal_source *)source;
    source_close_handle(terminal->timer);
    strings_free(&terminal->ttys);
    free(source->finding.unseen.items);
    free(terminal);
}

const struct source_kind source_terminal = {"terminal", terminal_open, terminal_tick, terminal_tick,
                                            terminal_close};
