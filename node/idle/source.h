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
enum sight {
    SIGHT_NONE,
    SIGHT_UNNAMED, /* those of ANY_USER: known to exist, but not whose they are */
    SIGHT_USER,    /* those, and that of `user` */
    SIGHT_ALL,
};

struct finding {
    enum activity activity;
    enum sight sight;
    uid_t user;
    /* Whose desktops may be in use without this source noticing. */
    VEC(uid_t) unseen;
};

struct login {
    uid_t user;
    char tty[40]; /* below /dev; empty if only the user is known */
};

/* Shared by all sources, and outlives their `close`. */
struct source_context {
    uv_loop_t *loop;
    uint64_t idle_after_ms;
    const char *root;         /* put before absolute paths; empty outside tests */
    VEC(struct login) logins; /* from logind, for the terminal source */
    void (*changed)(struct source_context *context); /* a finding may have */
    void (*logins_changed)(struct source_context *context);
};

/* The first member of each source's own state. */
struct source {
    struct source_context *context;
    struct finding finding;
};

struct source_kind {
    const char *name;
    /* NULL if the source can never be of use to this process. */
    struct source *(*open)(struct source_context *context);
    /* Called after `open`, then every SOURCE_TICK_MS: connect, or check that the server lives. */
    void (*tick)(struct source *source);
    void (*idle_time_changed)(struct source *source);
    /* Reports nothing more. The memory is freed as the loop runs on. */
    void (*close)(struct source *source);
};

extern const struct source_kind source_evdev, source_input_helper, source_x11, source_wayland,
    source_mutter, source_logind, source_terminal;

void source_report(struct source *source, enum activity activity);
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
