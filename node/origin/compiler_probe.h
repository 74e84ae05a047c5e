/* Tries a compiler at the origin, in the background: asks it about itself, then has it compile the
 * probe that lenders of another architecture must match. */
#pragma once

#include <uv.h>

#include "toolchain/cache/access_log.h"
#include "toolchain/cross/cross_spec.h"

enum trial_state {
    TRIAL_ASKING,
    TRIAL_PROBING,
    TRIAL_PASSED,
    TRIAL_FAILED,
};

struct trial {
    enum trial_state state;
    struct err failure;
    struct mapping mapping;

    uv_loop_t *loop;
    uv_process_t *process;
    char *program, *name;
    struct strings watched;
    struct hash stamp;
    void (*ended)(void *context);
    void *context;
};

/* Takes over `mapping`, which has the family, language, architecture and variables. `ended` is not
 * called if the trial has failed by the time that this returns. */
struct trial *trial_start(uv_loop_t *loop, const char *program, const char *name,
                          const struct mapping *mapping, void (*ended)(void *context),
                          void *context);
/* Whether the compiler of a trial that has ended is still the same. */
bool trial_holds(const struct trial *trial);
/* Makes a cached result rest on the compiler's files, as if they had been run. */
void trial_add_to_trace(const struct trial *trial, struct trace *trace);
/* Stops it if need be, and removes its files. */
void trial_free(struct trial *trial);
