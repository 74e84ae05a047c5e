/* The wrapper's end of a generic command that runs on a peer: its input, outputs and signals. See
 * toolchain/action/stream.h for the messages. */
#pragma once

#include <signal.h>

#include "node/wrapper/child.h"
#include "node/wrapper/stdin_replay.h"
#include "node/wrapper/stdout_replay.h"
#include "toolchain/action/result.h"

/* Zero it to start. */
struct streams {
    bool is_open;
    int node_fd, signal_fd;
    sigset_t inherited_mask;
    struct stdin_replay input;
    struct stdout_replay outputs[3]; /* by descriptor; if they are merged, all goes to the last */
    bool output_is_merged;

    uint64_t run; /* the lease of the run that was heard from last */
    bool wants_input, has_told_closed[3];
    uint64_t input_from;
    int stop_signal; /* one that asks the command to end has been passed on */
    int last_signal, stop_count;
    uint64_t signalled_ms;
    bool has_dropped_output;
    int end_signal; /* the command died of it, and so must the wrapper */
};

/* With `last_words`, the end of main's argv, signals are passed on from now. */
void streams_open(struct streams *streams, const struct inheritance *inheritance, bool is_merged,
                  char **last_words);
/* Takes signals as before. What is needed for a local run remains. */
void streams_release_signals(struct streams *streams);
void streams_close(struct streams *streams);

/* Like poll on the node's socket alone. Returns -1, with `err` set, if the command must run
 * locally. */
int streams_poll(struct streams *streams, int timeout_ms, struct err *err);
/* A CONTROL_STREAM. */
int streams_receive(struct streams *streams, const wire_value *message, struct err *err);
/* The node speaks of this run, which may be a new one. */
void streams_note_run(struct streams *streams, uint64_t run);
/* The command starts again, here or on a peer. */
void streams_restart(struct streams *streams);
/* As result_apply, with all that a generic command adds to that. */
int streams_apply(struct streams *streams, const struct result *result, struct err *err);

/* For a local run: false if the command can have the real streams. */
bool rerun_is_needed(const struct streams *streams);
/* Runs it to its end, between pipes that give it the same input and skip the same output. */
int rerun_run(struct streams *streams, const char *path, char **argv, struct child *child,
              struct err *err);
