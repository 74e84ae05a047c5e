/* Serving a task's traps, and telling the node how it gets on. */
#pragma once

#include "toolchain/sandbox/sandbox.h"

struct progress_meter {
    pid_t worker; /* the process that trapped last is the one at work */
    int64_t own_ns;
    uint64_t reported_ms;
};

#define PROGRESS_MS 1500

struct progress_meter progress_start(pid_t first);
void trap_serve_next(struct sandbox *sandbox, int listener, struct progress_meter *meter);
/* If PROGRESS_MS have passed. */
void progress_report(const struct sandbox *sandbox, struct progress_meter *meter);
