/* Whether somebody is at this PC. It notes that input happened, never which. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <uv.h>

struct idle_monitor;

enum idle_source_groups {
    IDLE_FROM_SESSION = 1,      /* the desktop named by this process's environment: X11, Wayland */
    IDLE_FROM_MACHINE = 2,      /* logind, terminal and SSH logins */
    IDLE_FROM_DEVICES = 4,      /* evdev, opened by this process */
    IDLE_FROM_INPUT_HELPER = 8, /* evdev, through mesh-input */
};

/* `changed` is called from the loop as soon as either answer below changes. */
struct idle_monitor *idle_open(uv_loop_t *loop, unsigned sources, uint32_t idle_after_seconds,
                               void (*changed)(void *context), void *context);
/* The memory is freed as the loop runs on. */
void idle_close(struct idle_monitor *idle);
void idle_set_timeout(struct idle_monitor *idle, uint32_t seconds);

/* True if any source has seen input within the idle time, and also if none is usable. */
bool idle_owner_is_present(const struct idle_monitor *idle);
/* The usable sources, such as "x11, logind"; empty if there is none. */
const char *idle_source_names(const struct idle_monitor *idle);

/* A user's tray speaks for a desktop that this process cannot see. It repeats itself at least this
 * often, and is no longer a source once it has missed three turns. */
#define IDLE_REPORT_MS 5000
void idle_report(struct idle_monitor *idle, uid_t user, bool is_present);
