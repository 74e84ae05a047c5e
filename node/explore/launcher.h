/* A launcher is a process on the origin's PC that sees one remote node through its life: it starts
 * it with the user's own environment, carries its tunnel to the node, and cleans up when either end
 * goes. So a node that is killed still has its pending jobs cancelled. */
#pragma once

#include <net/if.h>

#include "node/explore/bootstrap.h"
#include "node/io/channel.h"

/* What the user asked for; the same for every launcher of one command. */
struct launch_options {
    const char *engine;
    struct strings options; /* for ssh, or for the submit command */
    uint32_t slots, memory_mb;
    bool may_prompt;
    struct span program; /* this binary */
    /* For a scheduler: shell commands, of which `status` may be NULL, and a copy of the binary
     * where jobs can see it. */
    const char *submit, *cancel, *status;
    char program_copy[LIMIT_PATH];
};

enum launch_event_kind {
    LAUNCH_NONE,
    LAUNCH_PENDING,
    LAUNCH_UP,
    LAUNCH_FAILED,
};

/* From a launcher to the command that started it, in one write to a pipe. */
struct launch_event {
    uint32_t index;
    enum launch_event_kind kind;
    char job[LIMIT_NAME], text[LIMIT_REASON];
};

struct launcher {
    const struct launch_options *launch;
    const char *host; /* NULL for a job */
    uint32_t index;
    int event_fd, node_fd; /* each is -1 once it is closed or adopted */
    struct bootstrap_params params;
    char interface[IF_NAMESIZE], job[LIMIT_NAME];

    uv_loop_t loop;
    uv_timer_t timer;
    uv_signal_t stop_signal;
    struct channel *to_node, *to_remote;
    void (*tick)(void *context); /* until there is a remote end */
    void *tick_context;
    char arrival[LIMIT_REASON]; /* an event that is held back until the node has seen the remote
                                   node */
    bool is_up, is_over, has_lost_remote;
    struct err failure;
};

/* The whole life of a launcher, in a process of its own. Set the first four fields. */
void launcher_main(struct launcher *launcher);

/* For the engines */

/* Leaves the terminal, keeping only its own descriptors and these two, which may be -1. */
void launcher_detach(struct launcher *launcher, int first, int second);
void launcher_open_loop(struct launcher *launcher);
void launcher_attach_remote(struct launcher *launcher, struct channel *to_remote);
/* Returns when the remote node is let go, or has failed. */
void launcher_run(struct launcher *launcher);
void launcher_report_pending(struct launcher *launcher, const char *reason);
void launcher_fail(struct launcher *launcher, const char *why);
/* What best explains a failure in the remote side's or a tool's output; empty if nothing does. */
void launcher_find_cause(char *output, char cause[LIMIT_REASON]);

/* Both leave launcher->failure empty if the remote node was released. */
void ssh_launch(struct launcher *launcher);
void batch_launch(struct launcher *launcher);
