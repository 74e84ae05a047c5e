/* What the ways of noticing the owner have in common. None of them may block the loop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <uv.h>

#include "base/mem.h"

#define SOURCE_TICK_MS 2000
#define ANY_USER ((uid_t)(-1))

enum activity {
    ACTIVITY_UNKNOWN,  /* the source is not usable */
    ACTIVITY_TOO_SOON, /* no input yet, but it has watched for less than the idle time */
    ACTIVITY_AWAY,
    ACTIVITY_PRESENT,
};

/* For which desktops a source's "away" holds. */
enum idle_coverage {
    COVERAGE_NONE,
    COVERAGE_UNNAMED, /* those of ANY_USER: known to exist, but not whose they are */
    COVERAGE_USER,    /* those, and that of `user` */
    COVERAGE_ALL,
};

struct idle_finding {
    enum activity activity;
    enum idle_coverage coverage;
    uid_t user;
    /* Whose desktops may be in use without this source noticing. */
    VEC(uid_t) unseen;
};

struct idle_login {
    uid_t user;
    char tty[40]; /* below /dev; empty if only the user is known */
};

/* Shared by all sources, and outlives their `close`. */
struct source_context {
    uv_loop_t *loop;
    uint64_t idle_after_ms;
    const char *root;              /* put before absolute paths; empty outside tests */
    VEC(struct idle_login) logins; /* from logind, for the terminal source */
    void (*changed)(struct source_context *context); /* a finding may have */
    void (*logins_changed)(struct source_context *context);
};

/* The first member of each source's own state. */
struct idle_source {
    struct source_context *context;
    struct idle_finding finding;
};

struct source_kind {
    const char *name;
    /* NULL if the source can never be of use to this process. */
    struct idle_source *(*open)(struct source_context *context);
    /* Called after `open`, then every SOURCE_TICK_MS: connect, or check that the server lives. */
    void (*tick)(struct idle_source *source);
    void (*idle_time_changed)(struct idle_source *source);
    /* Reports nothing more. The memory is freed as the loop runs on. */
    void (*close)(struct idle_source *source);
};

extern const struct source_kind source_evdev, source_input_helper, source_x11, source_wayland,
    source_mutter, source_logind, source_terminal;

/* Whether the owner is present, as in doubt they are. Away takes a source that says so, none that
 * disagrees, and no desktop that all of them miss. */
bool idle_combine(const struct idle_finding *findings, size_t count);

void source_report(struct idle_source *source, enum activity activity);
/* The state of a source that sees the desktop of this process's user. Zeroed otherwise. */
void *source_new_for_session(struct source_context *context, size_t size);

/* Handles that free themselves. `data` is put in the handle. The poll is NULL on failure. */
uv_timer_t *source_timer(uv_loop_t *loop, void *data);
uv_poll_t *source_poll(uv_loop_t *loop, int fd, uv_poll_cb readable, void *data);
/* Accepts NULL. */
void source_close_handle(void *handle);

/* Fills the function pointers in `table`. The library stays loaded. */
struct source_symbol {
    const char *name;
    size_t offset;
};
bool source_load(const char *library, const struct source_symbol *symbols, size_t count,
                 void *table);
