/* Whether somebody is at this PC. It notes that input happened, never which. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <uv.h>

struct presence;

enum presence_sources {
    PRESENCE_SESSION = 1,      /* the desktop named by this process's environment: X11, Wayland */
    PRESENCE_MACHINE = 2,      /* logind, terminal and SSH logins */
    PRESENCE_DEVICES = 4,      /* evdev, opened by this process */
    PRESENCE_INPUT_HELPER = 8, /* evdev, through mesh-input */
};

/* `changed` is called from the loop as soon as either answer below changes. */
struct presence *presence_open(uv_loop_t *loop, unsigned sources, uint32_t idle_after_seconds,
                               void (*changed)(void *context), void *context);
/* The memory is freed as the loop runs on. */
void presence_close(struct presence *presence);
void presence_set_idle_after(struct presence *presence, uint32_t seconds);

/* True if any source has seen input within the idle time, and also if none is usable. */
bool presence_is_present(const struct presence *presence);
/* The usable sources, such as "x11, logind"; empty if there is none. */
const char *presence_source_names(const struct presence *presence);

/* A user's tray speaks for a desktop that this process cannot see. It repeats itself at least this
 * often, and is no longer a source once it has missed three turns. */
#define PRESENCE_REPORT_MS 5000
void presence_report(struct presence *presence, uid_t user, bool is_present);
