/* Moves processes between real-time, normal and idle priority, as far as the kernel allows. */
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "base/node_status.h"

struct priority_limits {
    bool has_realtime;
    cpu_set_t cpus;
    unsigned cpu_count;
    bool needs_pinning; /* a trap is slow unless a task and its supervisor share one core */
};

void priority_find_limits(struct priority_limits *limits);
/* What the task in `slot` gets. One core is never given to real-time tasks. */
enum priority priority_for_slot(const struct priority_limits *limits, enum priority wanted,
                                unsigned slot);
/* Sets one thread. False if it may not be raised that far. */
bool priority_set_thread(const struct priority_limits *limits, pid_t thread, enum priority priority,
                         unsigned slot);
/* Calls `visit` for every thread of every process in the session. */
void priority_each_thread(pid_t session, void (*visit)(void *context, pid_t group, pid_t thread),
                          void *context);
/* Weighs the session against other logins. False if it must be tried again a little later. */
bool priority_set_session(pid_t session, bool yields);
/* The node must outrank real-time tasks, or it could not take their priority away. */
void priority_set_node(bool is_realtime);
/* The service's slice gets no turn for seconds while the owner keeps every core busy, yet its node
 * must still take a pause, watch memory and answer peers. So from now on the main thread has a
 * small budget of real-time priority, which no cgroup holds back. Does nothing where that is not
 * permitted. */
void priority_keep_node_responsive(void);
/* Why idle tasks may still take time from other logins, and the remedy; NULL if they do not. */
const char *priority_yield_obstacle(void);
